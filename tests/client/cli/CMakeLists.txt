gemmtune_test(cli
  SOURCES cli_test.cc
  DEPS gemmtune_api gemmtune_ops gemmtune_snapshot gemmtune_test_support)
add_dependencies(cli_test gemmtune_programs)
