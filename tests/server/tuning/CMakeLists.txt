set(deps gemmtune_runner gemmtune_test_support gemmtune_tuning)

gemmtune_library(flawed_family SOURCES flawed_family.cc DEPS gemmtune_kernels)
gemmtune_embed(gemmtune_flawed_family tests/server/tuning/flawed.inc *.cu *.cuh)

set(stand_in ${CMAKE_CURRENT_BINARY_DIR}/stand_in)
add_library(stand_in_cuda SHARED stand_in_cuda.cc)
set_target_properties(stand_in_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${stand_in})
file(MAKE_DIRECTORY ${stand_in})
file(CREATE_LINK libcuda.so.1 ${stand_in}/libnvidia-ml.so.1 SYMBOLIC)

gemmtune_test(tuning
  SOURCES accidents_test.cc alternates_test.cc background_test.cc early_trials_test.cc faults_test.cc
          finals_test.cc parts_test.cc range_survey_test.cc reference_test.cc rivals_test.cc
          search_test.cc sharing_test.cc tuner_test.cc
  DEPS ${deps} gemmtune_flawed_family SQLite::SQLite3)
target_compile_definitions(tuning_test PRIVATE
  GEMMTUNE_TEST_BACKEND=BACKEND_CPU STAND_IN_CUDA="${stand_in}")
add_dependencies(tuning_test stand_in_cuda)

gemmtune_test(tuning_gpu SOURCES gpu_test.cc reference_test.cc DEPS ${deps} LABEL gpu)
target_compile_definitions(tuning_gpu_test PRIVATE GEMMTUNE_TEST_BACKEND=BACKEND_CUDA)
