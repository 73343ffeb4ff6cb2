gemmtune_library(launcher
  SOURCES
    degenerate.cc dispatcher.cc lifetime.cc miss_log.cc operands.cc plans.cc remote.cc request.cc
    scripting.cc series.cc problem_key.cc series_table.cc settings.cc source.cc plan_fetcher.cc
    layer_operands.cc sweep_request.cc weights.cc
  DEPS gemmtune_ops gemmtune_rpc gemmtune_runtime gemmtune_snapshot)
target_include_directories(gemmtune_launcher PUBLIC include)

# Tests that use the API's messages link this, as protobuf takes each message once in a process.
add_library(gemmtune_c_api OBJECT c_api.cc)
target_compile_definitions(gemmtune_c_api PRIVATE GEMMTUNE_VERSION="${PROJECT_VERSION}")
target_link_libraries(gemmtune_c_api PUBLIC gemmtune_launcher)

# libgemmtune.so. It exports the C API alone, and stays loaded, as graphs refer to its kernels.
add_library(gemmtune_shared SHARED)
add_library(gemmtune::gemmtune ALIAS gemmtune_shared)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(gemmtune_shared PROPERTIES
  OUTPUT_NAME gemmtune EXPORT_NAME gemmtune SOVERSION 0 LINK_DEPENDS ${exports})
target_include_directories(gemmtune_shared PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(gemmtune_shared PRIVATE gemmtune_c_api)
target_link_options(gemmtune_shared PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(gemmtuneConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS gemmtune_shared EXPORT gemmtune
        LIBRARY DESTINATION lib NAMELINK_COMPONENT development)
install(DIRECTORY include/ DESTINATION include COMPONENT development)
install(EXPORT gemmtune NAMESPACE gemmtune:: FILE gemmtuneConfig.cmake
        DESTINATION lib/cmake/gemmtune COMPONENT development)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gemmtuneConfigVersion.cmake
        DESTINATION lib/cmake/gemmtune COMPONENT development)
