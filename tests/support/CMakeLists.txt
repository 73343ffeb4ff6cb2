gemmtune_library(test_support SOURCES postgres.cc programs.cc DEPS gemmtune_base GTest::gmock)

# For tests that start the project's programs.
add_custom_target(gemmtune_programs)
add_dependencies(gemmtune_programs gemmtune gemmtune-server)
