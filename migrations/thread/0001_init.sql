-- One row a run. `spec`, `state` and `progress` are JSON.
CREATE TABLE runs (
  key INTEGER PRIMARY KEY,
  -- NULL once the run is deleted, while its other rows are being removed.
  id TEXT UNIQUE,
  -- NULL until the run is settled; then when its bridge closed; 0 once it is deleted.
  closed_at INTEGER,
  -- Set with closed_at.
  status TEXT,
  progress TEXT NOT NULL,
  state TEXT NOT NULL,
  spec TEXT NOT NULL
);
CREATE INDEX runs_by_closed_at ON runs (closed_at);

-- One row a batch, keyed by (run << 36) + (first seq << 4) + part, so that it needs no index.
-- `lines` is UTF-8, one event a line. An event too large for a row goes on in parts 1 and up.
CREATE TABLE log (
  id INTEGER PRIMARY KEY,
  at INTEGER NOT NULL,
  count INTEGER NOT NULL,
  -- The run's progress after this row, on the last row of each commit.
  progress TEXT,
  lines BLOB NOT NULL
);

-- Keyed by (run << 32) + number. Large `args` and `outcome` are NULL here and kept in `documents`.
CREATE TABLE calls (
  id INTEGER PRIMARY KEY,
  -- The run's key, a space, and the call's Idempotency-Key.
  key TEXT,
  name TEXT NOT NULL,
  state TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  args BLOB,
  outcome BLOB
);
CREATE UNIQUE INDEX calls_by_key ON calls (key) WHERE key IS NOT NULL;

-- Texts of any size, in parts, keyed by (run << 36) + (slot << 4) + part. Slot 0 is the run's
-- input, 1 its tools, 2n the arguments of call n and 2n + 1 its outcome.
CREATE TABLE documents (
  id INTEGER PRIMARY KEY,
  bytes BLOB NOT NULL
);

-- Webhooks and index entries that have not been delivered.
CREATE TABLE outbox (
  id INTEGER PRIMARY KEY,
  recipient TEXT NOT NULL,
  due INTEGER NOT NULL,
  attempts INTEGER NOT NULL,
  posted_at INTEGER NOT NULL,
  run_id TEXT NOT NULL,
  name TEXT NOT NULL,
  body TEXT NOT NULL
);
CREATE INDEX outbox_by_due ON outbox (recipient, due);
