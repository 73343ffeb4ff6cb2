# They share the Ampere family's fixtures, and its programs.
target_sources(ampere_test PRIVATE family_test.cc)
target_sources(ampere_gpu_test PRIVATE gpu_test.cc)
