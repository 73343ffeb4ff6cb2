set(deps gemmtune_test_support gemmtune_tuning)
gemmtune_test(hopper SOURCES compile_test.cc family_test.cc DEPS ${deps})
gemmtune_test(hopper_slow SOURCES slow_test.cc DEPS ${deps} LABEL slow)
gemmtune_test(hopper_gpu SOURCES gpu_test.cc DEPS ${deps} LABEL gpu)
