target_sources(gemmtune_kernels PRIVATE geometry.cc reach.cc source.cc user_family.cc)
target_link_libraries(gemmtune_kernels PUBLIC gemmtune_manifest)
