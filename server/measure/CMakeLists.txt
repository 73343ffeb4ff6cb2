gemmtune_library(placement SOURCES memory_share.cc placement.cc DEPS gemmtune_ops)

# What runs in the runner process.
gemmtune_library(runner
  SOURCES checking_kernels.cc test_case.cc gemm_inputs.cc nvml.cc gemm_reference.cc reference.cc
          measure_context.cc prepacked_inputs.cc row_counts.cc runner.cc shuffle_reference.cc
          sum_reference.cc timer.cc experts_reference.cc fused_reference.cc layer_case.cc
  DEPS gemmtune_placement gemmtune_runtime gemmtune_ipc)

gemmtune_library(measure SOURCES load_monitor.cc pacer.cc runner_process.cc
  DEPS gemmtune_placement gemmtune_worker)
