target_sources(gemmtune_kernels PRIVATE family.cc)
