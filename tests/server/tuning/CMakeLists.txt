set(deps gemmtune_runner gemmtune_test_support gemmtune_tuning)

gemmtune_library(flawed_family SOURCES flawed_family.cc DEPS gemmtune_kernels)
gemmtune_embed(gemmtune_flawed_family tests/server/tuning/flawed.inc *.cu *.cuh)

gemmtune_test(tuning SOURCES faults_test.cc parts_test.cc reference_test.cc search_test.cc
  tuner_test.cc
  DEPS ${deps} gemmtune_flawed_family)
target_compile_definitions(tuning_test PRIVATE GEMMTUNE_TEST_BACKEND=BACKEND_CPU)

gemmtune_test(tuning_gpu SOURCES gpu_test.cc reference_test.cc DEPS ${deps} LABEL gpu)
target_compile_definitions(tuning_gpu_test PRIVATE GEMMTUNE_TEST_BACKEND=BACKEND_CUDA)
