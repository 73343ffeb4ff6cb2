gemmtune_library(runtime
  SOURCES
    adapt.cc devices.cc executable.cc formula.cc launch_step.cc needs.cc
    cpu/cpu_context.cc cpu/cpu_device.cc cpu/cpu_driver.cc cpu/thread_pool.cc
    cuda/api.cc cuda/cublaslt.cc cuda/cuda_context.cc cuda/cuda_device.cc cuda/cuda_driver.cc
    cuda/kernel_loader.cc cuda/occupancy.cc
    gpu/library_call.cc
    hip/api.cc hip/hip_context.cc hip/hip_device.cc hip/hip_driver.cc hip/hipblaslt.cc hip/matmul.cc
    hip/rocm.cc
  DEPS gemmtune_ops)
