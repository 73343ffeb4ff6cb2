gemmtune_library(manifest SOURCES check.cc expression.cc kernel.cc triton.cc vocabulary.cc
  DEPS gemmtune_ops PkgConfig::muparser)

gemmtune_library(toml_depth SOURCES toml_depth.cc DEPS gemmtune_base)

# Only clients read manifests. A server is sent what they say.
gemmtune_library(manifest_reader SOURCES reader.cc
  DEPS gemmtune_manifest gemmtune_toml_depth tomlplusplus::tomlplusplus)
