target_sources(gemmtune_kernels PRIVATE
  estimate.cc expansion.cc few_rows.cc many_rows.cc plan.cc product_family.cc variant.cc)
