gemmtune_library(host_kernel SOURCES host_kernel.cc DEPS gemmtune_kernels gemmtune_runtime)

gemmtune_test(runtime SOURCES runtime_test.cc DEPS gemmtune_host_kernel)

add_subdirectory(cuda)
add_subdirectory(hip)
