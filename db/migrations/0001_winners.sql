-- A BLOB is a serialized message of gemmtune.v1 and holds the whole record. The columns beside it
-- are keys, or copies for people who read the store with SQL.

CREATE TABLE binaries (
  hash TEXT PRIMARY KEY,  -- The SHA-256 of the code, in hexadecimal.
  code BLOB NOT NULL
);

CREATE TABLE compilations (
  cache_key TEXT PRIMARY KEY,
  binary_hash TEXT REFERENCES binaries (hash),
  resources BLOB NOT NULL,
  failure TEXT,
  compiled_at_ms BIGINT NOT NULL,
  CHECK ((binary_hash IS NULL) <> (failure IS NULL))
);

CREATE TABLE winners (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  series TEXT NOT NULL,
  row_count BIGINT NOT NULL,
  device TEXT NOT NULL,
  problem TEXT NOT NULL,
  family TEXT NOT NULL,
  time_us DOUBLE PRECISION NOT NULL,
  tuned_at_ms BIGINT NOT NULL,
  winner BLOB NOT NULL,
  UNIQUE (series, row_count, device)
);

CREATE TABLE winner_binaries (
  winner_id BIGINT NOT NULL REFERENCES winners (id) ON DELETE CASCADE,
  binary_hash TEXT NOT NULL REFERENCES binaries (hash),
  PRIMARY KEY (winner_id, binary_hash)
);

CREATE TABLE trials (
  winner_id BIGINT NOT NULL REFERENCES winners (id) ON DELETE CASCADE,
  ordinal INTEGER NOT NULL,
  family TEXT NOT NULL,
  status TEXT NOT NULL,
  reason TEXT NOT NULL,
  time_us DOUBLE PRECISION NOT NULL,
  trial BLOB NOT NULL,
  PRIMARY KEY (winner_id, ordinal)
);

CREATE TABLE misses (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  series TEXT NOT NULL,
  row_count BIGINT NOT NULL,
  device TEXT NOT NULL,
  miss_count BIGINT NOT NULL,
  last_seen_ms BIGINT NOT NULL,
  miss BLOB NOT NULL,  -- Its count and time are those of the two columns above.
  UNIQUE (series, row_count, device)
);
