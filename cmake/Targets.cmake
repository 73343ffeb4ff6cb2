# The kinds of target that the project is made of. Includes are written from the repository's root.

# gemmtune_library(<name> SOURCES <file>... [DEPS <target>...]) makes gemmtune_<name>.
function(gemmtune_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  add_library(gemmtune_${name} STATIC ${ARG_SOURCES})
  target_include_directories(gemmtune_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(gemmtune_${name} PUBLIC ${ARG_DEPS})
endfunction()

# gemmtune_test(<name> SOURCES <file>... [DEPS <target>...] [LABEL slow|gpu] [ALONE]) makes
# <name>_test. With ALONE, no other test runs beside one of its own.
function(gemmtune_test name)
  cmake_parse_arguments(ARG "ALONE" "LABEL" "SOURCES;DEPS" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE ${ARG_DEPS} GTest::gmock GTest::gtest_main rapidcheck)
  target_compile_options(${name}_test PRIVATE -O0)  # It halves the time to compile.
  if(NOT ARG_LABEL)
    set(ARG_LABEL quick)
  endif()
  if(ARG_LABEL STREQUAL gpu)
    install(TARGETS ${name}_test RUNTIME DESTINATION bin COMPONENT gpu_tests EXCLUDE_FROM_ALL)
    set(prefix TEST_PREFIX Gpu/)  # CTest would merge the labels of tests that share a name.
  endif()
  include(GoogleTest)
  gtest_discover_tests(${name}_test ${prefix} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${ARG_LABEL} TIMEOUT 900 RUN_SERIAL ${ARG_ALONE}
                                  ENVIRONMENT RC_PARAMS=seed=1)
endfunction()

# gemmtune_embed(<target> <name> <glob>...) lets the target include the texts of the matching files,
# in order of their paths, as "<name>". See Embed.cmake.
function(gemmtune_embed target name)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  set(output ${PROJECT_BINARY_DIR}/generated/${name})
  set(script ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
  add_custom_command(OUTPUT ${output} DEPENDS ${files} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${output}
            -P ${script})
  target_sources(${target} PRIVATE ${output})
  target_include_directories(${target} SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
endfunction()
