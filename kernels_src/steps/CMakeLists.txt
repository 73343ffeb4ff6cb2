target_sources(gemmtune_kernels PRIVATE parts.cc realign.cc view.cc)
