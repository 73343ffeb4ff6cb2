gemmtune_library(ops
  SOURCES experts.cc fusions.cc gemm_spellings.cc index_shuffle.cc kernel_versions.cc key.cc names.cc operation.cc
          packing.cc problem.cc problem_text.cc gemm_spec.cc sum.cc weight_formats.cc
  DEPS gemmtune_base gemmtune_proto)
