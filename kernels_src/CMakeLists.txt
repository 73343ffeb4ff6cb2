gemmtune_library(kernels
  SOURCES
    embedded.cc families.cc family.cc plan_builder.cc
    cpu/dot.cc cpu/packed.cc cpu/product_family.cc
  DEPS gemmtune_ops)
gemmtune_embed(gemmtune_kernels kernels_src/device_sources.inc *.cu *.cuh)
