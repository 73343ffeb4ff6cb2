gemmtune_library(db
  SOURCES postgres.cc postgres_session.cc queue_jobs.cc queue_leases.cc schema.cc sqlite.cc
          sqlite_files.cc sqlite_session.cc store.cc store_misses.cc store_prune.cc store_winners.cc
  DEPS gemmtune_api gemmtune_ops absl::cleanup absl::flat_hash_map absl::time SQLite::SQLite3
       PostgreSQL::PostgreSQL)
gemmtune_embed(gemmtune_db migrations.inc migrations/*.sql)
