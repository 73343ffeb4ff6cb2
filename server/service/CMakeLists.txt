gemmtune_library(lookup SOURCES ../tuning/lookup.cc DEPS gemmtune_api gemmtune_db gemmtune_runtime)

gemmtune_library(service
  SOURCES answer_cache.cc catalog.cc job_desk.cc lifetime.cc miss_counter.cc server.cc
  DEPS gemmtune_grpc gemmtune_health gemmtune_jobs gemmtune_lookup gemmtune_protocol
       gemmtune_snapshot spdlog::spdlog ${GRPC_REFLECTION})

add_executable(gemmtune-server main.cc)
target_link_libraries(gemmtune-server PRIVATE gemmtune_service gemmtune_tuning CLI11::CLI11)
target_compile_options(gemmtune-server PRIVATE -O1)  # CLI11 is slow to optimize, and runs once.
install(TARGETS gemmtune-server RUNTIME DESTINATION bin)
