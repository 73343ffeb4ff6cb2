gemmtune_library(ops
  SOURCES fp8.cc gemm.cc key.cc names.cc operation.cc problem.cc problem_text.cc product.cc
  DEPS gemmtune_base gemmtune_proto)
