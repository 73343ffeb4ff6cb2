gemmtune_library(tuning
  SOURCES candidate.cc compile_all.cc device_lock.cc finals.cc head_starts.cc host.cc search.cc
          shared_sweeps.cc stored_winner.cc subject.cc sweep.cc tuner.cc
  DEPS gemmtune_api gemmtune_compile gemmtune_measure gemmtune_metrics gemmtune_runtime)
add_dependencies(gemmtune_tuning gemmtune-worker)
