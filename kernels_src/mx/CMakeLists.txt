target_sources(gemmtune_kernels PRIVATE situation.cc stream/family.cc wgmma/family.cc)
