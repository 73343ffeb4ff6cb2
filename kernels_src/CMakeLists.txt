file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
gemmtune_library(kernels SOURCES ${sources} DEPS gemmtune_manifest gemmtune_ops)
target_compile_definitions(gemmtune_kernels PUBLIC GEMMTUNE_HOST)  # See device/arguments.cuh.
gemmtune_embed(gemmtune_kernels kernels_src/device_sources.inc *.cu *.cuh)
# It changes most often.
set_source_files_properties(framework/embedded.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
