gemmtune_test(store SOURCES store_test.cc DEPS gemmtune_db gemmtune_test_support)
