set(deps gemmtune_test_support gemmtune_tuning)
gemmtune_test(portable SOURCES family_test.cc DEPS ${deps})
gemmtune_test(portable_gpu SOURCES gpu_test.cc DEPS ${deps} LABEL gpu)

if(NOT GEMMTUNE_SANITIZE MATCHES thread)  # There is no emulator then.
  gemmtune_test(portable_emulated SOURCES emulated_test.cc DEPS gemmtune_emulate)
  target_compile_definitions(portable_emulated_test PRIVATE DRAWS=4)
  gemmtune_test(portable_emulated_slow SOURCES emulated_test.cc DEPS gemmtune_emulate LABEL slow)
  target_compile_definitions(portable_emulated_slow_test PRIVATE DRAWS=50)
endif()
