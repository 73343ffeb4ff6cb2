target_sources(gemmtune_kernels PRIVATE gpu.cc shuffle.cc sum.cc sum_estimate.cc sum_plan.cc)
