gemmtune_test(ops SOURCES key_test.cc layers_test.cc operations_test.cc ops_test.cc weights_test.cc
  DEPS gemmtune_ops)
