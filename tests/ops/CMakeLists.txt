gemmtune_test(ops SOURCES ops_test.cc DEPS gemmtune_ops)
