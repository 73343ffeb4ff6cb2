if(NOT GEMMTUNE_SANITIZE MATCHES thread)  # There is no emulator then.
  gemmtune_test(steps SOURCES steps_test.cc DEPS gemmtune_emulate)
endif()
