set(deps gemmtune_db gemmtune_rpc gemmtune_test_support)
set(device_deps gemmtune_runner gemmtune_tuning)

gemmtune_test(faults SOURCES store_faults_test.cc DEPS ${deps})
add_dependencies(faults_test gemmtune_programs)

gemmtune_test(faults_slow SOURCES full_size_test.cc kill_test.cc launches_test.cc soak_test.cc
  DEPS ${deps} ${device_deps} gemmtune_c_api LABEL slow ALONE)
target_compile_definitions(faults_slow_test PRIVATE GEMMTUNE_TEST_BACKEND=BACKEND_CPU)
add_dependencies(faults_slow_test gemmtune_programs)

gemmtune_test(faults_gpu SOURCES launches_test.cc DEPS ${device_deps} gemmtune_test_support LABEL gpu)
target_compile_definitions(faults_gpu_test PRIVATE GEMMTUNE_TEST_BACKEND=BACKEND_CUDA)
