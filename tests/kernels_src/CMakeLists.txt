gemmtune_test(cpu SOURCES cpu_case.cc cpu_numbers_test.cc cpu_test.cc DEPS gemmtune_host_kernel)
set_source_files_properties(cpu_case.cc PROPERTIES COMPILE_OPTIONS -O2)  # It does the arithmetic.

add_subdirectory(amd)
add_subdirectory(ampere)
add_subdirectory(direct)
add_subdirectory(f32)
add_subdirectory(hopper)
add_subdirectory(mx)
add_subdirectory(portable)
add_subdirectory(steps)
