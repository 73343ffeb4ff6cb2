find_program(PYTHON3 python3 REQUIRED)
add_test(NAME Architecture.DependenciesRunOneWay
  COMMAND ${PYTHON3} ${CMAKE_CURRENT_SOURCE_DIR}/test_dependencies.py)
set_tests_properties(Architecture.DependenciesRunOneWay PROPERTIES LABELS quick)
