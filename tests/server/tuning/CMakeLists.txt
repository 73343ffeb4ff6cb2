set(deps gemmtune_runner gemmtune_test_support gemmtune_tuning)

gemmtune_test(tuning
  SOURCES faults_test.cc flawed_family.cc parts_test.cc reference_test.cc tuner_test.cc DEPS ${deps})
gemmtune_embed(tuning_test tests/server/tuning/flawed.inc *.cu *.cuh)
target_compile_definitions(tuning_test PRIVATE GEMMTUNE_TEST_BACKEND=BACKEND_CPU)

gemmtune_test(tuning_gpu SOURCES gpu_test.cc reference_test.cc DEPS ${deps} LABEL gpu)
target_compile_definitions(tuning_gpu_test PRIVATE GEMMTUNE_TEST_BACKEND=BACKEND_CUDA)
