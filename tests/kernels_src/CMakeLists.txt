gemmtune_test(cpu SOURCES arguments_test.cc cpu_case.cc cpu_numbers_test.cc cpu_test.cc DEPS gemmtune_host_kernel)
set_source_files_properties(cpu_case.cc PROPERTIES COMPILE_OPTIONS -O2)  # It does the arithmetic.

add_subdirectory(gemm/amd)
add_subdirectory(gemm/sm80)
add_subdirectory(gemm/direct)
add_subdirectory(gemm/mixed)
add_subdirectory(gemm/simt)
add_subdirectory(gemm/sm90)
add_subdirectory(gemm/mx)
add_subdirectory(layers)
add_subdirectory(portable)
add_subdirectory(steps)
