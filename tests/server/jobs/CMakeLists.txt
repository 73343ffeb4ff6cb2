gemmtune_test(jobs SOURCES batch_test.cc kernel_job_test.cc worker_pool_test.cc
  DEPS gemmtune_flawed_family gemmtune_jobs gemmtune_test_support)
add_dependencies(jobs_test gemmtune_programs)

gemmtune_test(fleet SOURCES fleet_test.cc DEPS gemmtune_api gemmtune_test_support LABEL slow)
add_dependencies(fleet_test gemmtune_programs)
