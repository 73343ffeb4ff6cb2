gemmtune_library(tuning
  SOURCES candidate.cc compile_all.cc device_lock.cc errand.cc examiner.cc finals.cc forecast.cc
          host.cc listing.cc search.cc shared_sweeps.cc similar_winners.cc stored_winner.cc
          subject.cc supply.cc sweep.cc tuner.cc
  DEPS gemmtune_api gemmtune_compile gemmtune_measure gemmtune_metrics gemmtune_runtime)
add_dependencies(gemmtune_tuning gemmtune-worker)
