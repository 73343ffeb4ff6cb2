gemmtune_library(kernels
  SOURCES
    embedded.cc families.cc family.cc plan_builder.cc
    cpu/dot.cc cpu/mx.cc cpu/packed.cc cpu/product_family.cc cpu/shuffle.cc cpu/sum.cc
    hopper/estimate.cc hopper/expansion.cc
    hopper/few_rows.cc hopper/many_rows.cc hopper/plan.cc
    hopper/product_family.cc hopper/variant.cc
    library/library.cc
  DEPS gemmtune_ops)
gemmtune_embed(gemmtune_kernels kernels_src/device_sources.inc *.cu *.cuh)
add_subdirectory(amd)
add_subdirectory(portable)
add_subdirectory(user)
set_source_files_properties(embedded.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # It changes most.
