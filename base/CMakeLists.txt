gemmtune_library(base
  SOURCES channel.cc files.cc hash.cc process.cc python.cc secrets.cc shared_library.cc text.cc
  DEPS absl::statusor absl::strings fmt::fmt OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS})
