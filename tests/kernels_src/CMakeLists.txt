gemmtune_test(cpu SOURCES cpu_case.cc cpu_numbers_test.cc cpu_test.cc DEPS gemmtune_host_kernel)
set_source_files_properties(cpu_case.cc PROPERTIES COMPILE_OPTIONS -O2)  # It does the arithmetic.

set(deps gemmtune_test_support gemmtune_tuning)
gemmtune_test(hopper SOURCES hopper_test.cc hopper_unpack_test.cc DEPS ${deps})
set_source_files_properties(hopper_unpack_test.cc PROPERTIES COMPILE_OPTIONS -Wno-unknown-pragmas)
gemmtune_test(hopper_slow SOURCES hopper_slow_test.cc DEPS ${deps} LABEL slow)
gemmtune_test(hopper_gpu SOURCES hopper_gpu_test.cc DEPS ${deps} LABEL gpu)
add_subdirectory(amd)
add_subdirectory(portable)
