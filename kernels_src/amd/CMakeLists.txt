target_sources(gemmtune_kernels PRIVATE
  candidates.cc estimate.cc matrix_family.cc plan.cc variant.cc)
