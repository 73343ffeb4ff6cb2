gemmtune_library(db
  SOURCES schema.cc sqlite.cc sqlite_session.cc store.cc
  DEPS gemmtune_ops absl::cleanup absl::flat_hash_map absl::time SQLite::SQLite3)
gemmtune_embed(gemmtune_db migrations.inc migrations/*.sql)
