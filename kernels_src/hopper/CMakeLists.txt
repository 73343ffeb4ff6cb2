target_sources(gemmtune_kernels PRIVATE
  estimate.cc few_rows.cc many_rows.cc plan.cc product_family.cc token_boxes.cc variant.cc)
