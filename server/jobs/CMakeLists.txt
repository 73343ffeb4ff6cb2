gemmtune_library(jobs
  SOURCES crew.cc device_worker.cc fleet.cc process_tag.cc submission.cc
  DEPS gemmtune_tuning)
