pkg_check_modules(openblas REQUIRED IMPORTED_TARGET openblas)
add_executable(cpu_gemm_bench cpu_gemm.cc)
target_link_libraries(cpu_gemm_bench PRIVATE gemmtune_tuning CLI11::CLI11 PkgConfig::openblas)
