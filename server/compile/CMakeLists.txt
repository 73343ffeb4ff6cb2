gemmtune_library(compilers
  SOURCES
    code_object.cc compiler.cc hip_clang.cc hiprtc.cc host_compiler.cc memory_limit.cc nvrtc.cc
    program.cc triton.cc
  DEPS absl::cleanup gemmtune_base gemmtune_runtime gemmtune_ipc PkgConfig::msgpack)
gemmtune_embed(gemmtune_compilers hip_prelude.inc hip_prelude.cuh)
gemmtune_embed(gemmtune_compilers triton_scripts.inc python/*.py)

gemmtune_library(compile SOURCES compiler_choice.cc plain_words.cc pool.cc
  DEPS gemmtune_compilers gemmtune_db gemmtune_kernels gemmtune_worker spdlog::spdlog)
