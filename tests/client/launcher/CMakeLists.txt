gemmtune_test(launcher
  SOURCES dispatch_test.cc operations_test.cc own_kernel_test.cc series_test.cc server_test.cc
          layers_test.cc tuned_test.cc weights_test.cc
  DEPS gemmtune_c_api gemmtune_test_support gemmtune_db)
if(NOT GEMMTUNE_SANITIZE MATCHES thread)  # Then scripts/test brings those of the main build.
  add_dependencies(launcher_test gemmtune_programs)
endif()
gemmtune_test(launcher_gpu SOURCES gpu_test.cc DEPS gemmtune_c_api gemmtune_test_support LABEL gpu)
