gemmtune_test(ops SOURCES operations_test.cc ops_test.cc DEPS gemmtune_ops)
