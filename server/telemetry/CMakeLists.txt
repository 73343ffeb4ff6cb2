gemmtune_library(metrics SOURCES metrics.cc DEPS gemmtune_api gemmtune_ops prometheus-cpp::core)

gemmtune_library(telemetry SOURCES exporter.cc logging.cc
  DEPS gemmtune_db gemmtune_metrics gemmtune_protocol prometheus-cpp::pull spdlog::spdlog)
target_include_directories(gemmtune_telemetry SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
