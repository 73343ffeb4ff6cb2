gemmtune_test(workloads
  SOURCES files_test.cc json_test.cc logs_test.cc table_test.cc trace_test.cc
  DEPS gemmtune_test_support gemmtune_workloads ZLIB::ZLIB)
add_dependencies(workloads_test gemmtune_programs)
