set(deps gemmtune_runner gemmtune_tuning)

gemmtune_test(operations SOURCES operations_test.cc DEPS ${deps})
target_compile_definitions(operations_test PRIVATE GEMMTUNE_TEST_BACKEND=BACKEND_CPU)

gemmtune_test(operations_gpu SOURCES operations_test.cc DEPS ${deps} LABEL gpu)
target_compile_definitions(operations_gpu_test PRIVATE GEMMTUNE_TEST_BACKEND=BACKEND_CUDA)

gemmtune_test(checking SOURCES checking_test.cc DEPS gemmtune_test_support gemmtune_tuning LABEL slow)
add_dependencies(checking_test gemmtune_programs)
