gemmtune_test(service
  SOURCES catalog_test.cc protocol_test.cc server_test.cc
  DEPS gemmtune_grpc gemmtune_health_grpc gemmtune_ops gemmtune_rpc gemmtune_test_support)
add_dependencies(service_test gemmtune_programs)
