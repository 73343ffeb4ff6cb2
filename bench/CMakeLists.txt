pkg_check_modules(openblas REQUIRED IMPORTED_TARGET openblas)
add_executable(cpu_gemm_bench cpu_gemm.cc)
target_link_libraries(cpu_gemm_bench PRIVATE gemmtune_tuning CLI11::CLI11 PkgConfig::openblas)

add_executable(lookup_bench lookup.cc)
target_link_libraries(lookup_bench PRIVATE
  gemmtune_grpc gemmtune_health_grpc gemmtune_kernels gemmtune_rpc gemmtune_test_support
  CLI11::CLI11)
add_dependencies(lookup_bench gemmtune_programs)
install(TARGETS lookup_bench RUNTIME DESTINATION bin COMPONENT benchmarks EXCLUDE_FROM_ALL)

add_executable(find_plan_bench find_plan.cc)
target_link_libraries(find_plan_bench PRIVATE gemmtune_c_api benchmark::benchmark)
install(TARGETS find_plan_bench RUNTIME DESTINATION bin COMPONENT benchmarks EXCLUDE_FROM_ALL)

add_executable(queue_bench queue.cc)
target_link_libraries(queue_bench PRIVATE gemmtune_db gemmtune_rpc gemmtune_test_support)
add_dependencies(queue_bench gemmtune_programs)
