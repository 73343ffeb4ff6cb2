gemmtune_library(compilers SOURCES host_compiler.cc nvrtc.cc
  DEPS absl::cleanup gemmtune_base gemmtune_wire)
gemmtune_library(compile SOURCES pool.cc
  DEPS gemmtune_compilers gemmtune_db gemmtune_kernels gemmtune_worker spdlog::spdlog)
