target_sources(gemmtune_kernels PRIVATE view.cc)
