gemmtune_test(cpu SOURCES cpu_case.cc cpu_numbers_test.cc cpu_test.cc DEPS gemmtune_host_kernel)
set_source_files_properties(cpu_case.cc PROPERTIES COMPILE_OPTIONS -O2)  # It does the arithmetic.
