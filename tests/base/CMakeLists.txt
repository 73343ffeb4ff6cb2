gemmtune_test(base SOURCES base_test.cc DEPS gemmtune_base)
