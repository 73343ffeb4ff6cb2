gemmtune_test(connection
  SOURCES connection_test.cc
  DEPS gemmtune_ops gemmtune_rpc gemmtune_test_support)
add_dependencies(connection_test gemmtune_programs)
