gemmtune_library(lookup SOURCES ../tuning/lookup.cc DEPS gemmtune_api gemmtune_db gemmtune_runtime)
