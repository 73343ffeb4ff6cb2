gemmtune_library(jobs
  SOURCES worker_pool.cc device_worker.cc fleet.cc process_tag.cc submission.cc without_source.cc
  DEPS gemmtune_tuning)
