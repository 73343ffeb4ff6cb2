target_sources(gemmtune_kernels PRIVATE candidates.cc estimate.cc family.cc plan.cc variant.cc)
