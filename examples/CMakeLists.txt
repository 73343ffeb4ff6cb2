# Builds on its own against an install: cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(gemmtune_examples LANGUAGES C CXX)

if(NOT TARGET gemmtune::gemmtune)
  find_package(gemmtune REQUIRED)
endif()

add_executable(example_c linear.c)
target_link_libraries(example_c PRIVATE gemmtune::gemmtune)

add_executable(example_cpp serve.cc)
target_compile_features(example_cpp PRIVATE cxx_std_17)
target_link_libraries(example_cpp PRIVATE gemmtune::gemmtune)

add_executable(example_own_kernel own_kernel/launch.c)
target_link_libraries(example_own_kernel PRIVATE gemmtune::gemmtune)
