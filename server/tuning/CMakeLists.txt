gemmtune_library(tuning
  SOURCES alternates.cc candidate.cc compile_all.cc device_lock.cc early_trials.cc prepared_request.cc candidate_validator.cc
          finals.cc surrogate_model.cc host.cc listing.cc range_survey.cc search.cc shared_sweeps.cc similar_winners.cc stored_winner.cc
          tuning_target.cc binary_provider.cc sweep.cc tuner.cc
  DEPS gemmtune_api gemmtune_compile gemmtune_measure gemmtune_metrics gemmtune_runtime)
add_dependencies(gemmtune_tuning gemmtune-worker)
