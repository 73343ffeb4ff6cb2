gemmtune_test(telemetry SOURCES telemetry_test.cc
  DEPS gemmtune_ops gemmtune_rpc gemmtune_telemetry gemmtune_test_support)
target_compile_definitions(telemetry_test PRIVATE MANUAL="${PROJECT_SOURCE_DIR}/docs/monitoring.md")
add_dependencies(telemetry_test gemmtune_programs)
