gemmtune_library(kernels
  SOURCES
    embedded.cc families.cc family.cc plan_builder.cc
    cpu/dot.cc cpu/mx.cc cpu/packed.cc cpu/product_family.cc cpu/shuffle.cc cpu/sum.cc
    library/library.cc steps/expansion.cc
  DEPS gemmtune_ops)
gemmtune_embed(gemmtune_kernels kernels_src/device_sources.inc *.cu *.cuh)
add_subdirectory(amd)
add_subdirectory(ampere)
add_subdirectory(direct)
add_subdirectory(f32)
add_subdirectory(hopper)
add_subdirectory(mx)
add_subdirectory(portable)
add_subdirectory(steps)
add_subdirectory(user)
set_source_files_properties(embedded.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # It changes most.
