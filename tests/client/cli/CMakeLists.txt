gemmtune_test(cli
  SOURCES cli_test.cc help_test.cc own_kernel_test.cc
  DEPS gemmtune_cli gemmtune_db gemmtune_kernels gemmtune_test_support)
add_dependencies(cli_test gemmtune_programs example_own_kernel)
set_source_files_properties(own_kernel_test.cc PROPERTIES COMPILE_DEFINITIONS
  "GEMMTUNE_EXAMPLE=\"${PROJECT_SOURCE_DIR}/examples/own_kernel\";GEMMTUNE_EXAMPLE_PROGRAM=\"$<TARGET_FILE:example_own_kernel>\"")
