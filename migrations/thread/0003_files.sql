-- The books of what is in R2: artifacts, checkpoints and unfinished uploads. Every new thread pays
-- for creating this, so it is one table without an index. A run has few enough files to scan.
CREATE TABLE files (
  -- A run's key; 1 << 32 for the thread's whole checkpoints; 0 for what is to be removed from R2.
  shelf INTEGER NOT NULL,
  id TEXT NOT NULL,
  -- The upload's Idempotency-Key.
  key TEXT NOT NULL,
  -- NULL for a checkpoint.
  name TEXT,
  size INTEGER NOT NULL,
  -- JSON, which holds the three columns above too.
  file TEXT NOT NULL,
  PRIMARY KEY (shelf, id)
) WITHOUT ROWID;
