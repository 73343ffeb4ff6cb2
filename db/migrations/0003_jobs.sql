-- The kinds of device that a server has had, or that a winner was tuned on.
CREATE TABLE devices (
  device TEXT PRIMARY KEY,
  online_until_ms BIGINT NOT NULL,  -- Zero if no server has ever offered one.
  description BLOB NOT NULL
);

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  digest TEXT NOT NULL,
  device TEXT NOT NULL,
  pinned_uuid TEXT NOT NULL,  -- Empty if any device of the kind will do.
  urgent BIGINT NOT NULL,  -- 1 for a single request that one server has passed to the others.
  next_ordinal BIGINT NOT NULL DEFAULT 1,  -- No task before this one is queued.
  queued BIGINT NOT NULL,
  running BIGINT NOT NULL DEFAULT 0,
  tuned BIGINT NOT NULL DEFAULT 0,
  cached BIGINT NOT NULL DEFAULT 0,
  failed BIGINT NOT NULL DEFAULT 0,
  cancelled BIGINT NOT NULL DEFAULT 0,
  tuning_us BIGINT NOT NULL DEFAULT 0,
  pace_us BIGINT NOT NULL DEFAULT 0,  -- What its recent sweeps have taken.
  submitted_at_ms BIGINT NOT NULL,
  changed_at_ms BIGINT NOT NULL,
  job BLOB NOT NULL  -- What was asked for. The columns above say how far it has come.
);
CREATE INDEX unfinished_jobs ON jobs (device, urgent DESC, id) WHERE queued + running > 0;

CREATE TABLE tasks (
  job_id BIGINT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
  ordinal BIGINT NOT NULL,  -- From 1, in the order in which they are taken.
  state TEXT NOT NULL DEFAULT 'queued',
  failures BIGINT NOT NULL DEFAULT 0,
  reason TEXT NOT NULL DEFAULT '',
  worker TEXT NOT NULL DEFAULT '',
  winner_id BIGINT,
  task BLOB NOT NULL,  -- Its problem, scope and count.
  PRIMARY KEY (job_id, ordinal)
);

-- One for each running task. An id is never used again, so a former holder's names nothing.
CREATE TABLE leases (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  job_id BIGINT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
  ordinal BIGINT NOT NULL,
  process TEXT NOT NULL,
  expires_at_ms BIGINT NOT NULL,
  UNIQUE (job_id, ordinal)
);

-- Removing a binary asks both tables whether they name it.
CREATE INDEX winners_of_binary ON winner_binaries (binary_hash);
CREATE INDEX compilations_of_binary ON compilations (binary_hash);
