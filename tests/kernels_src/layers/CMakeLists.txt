if(NOT GEMMTUNE_SANITIZE MATCHES thread)  # There is no emulator then.
  target_sources(ampere_test PRIVATE emulated_test.cc)
endif()
