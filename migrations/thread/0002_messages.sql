-- The messages sent to a live run, keyed by (run << 32) + number. A message's content is in the log,
-- in the `runwarden.message` event at `seq`.
CREATE TABLE messages (
  id INTEGER PRIMARY KEY,
  -- The run's key, a space, and the message's Idempotency-Key.
  key TEXT,
  state TEXT NOT NULL,
  seq INTEGER NOT NULL
);
CREATE UNIQUE INDEX messages_by_key ON messages (key) WHERE key IS NOT NULL;

-- NULL for a call of a host tool, and 'agent' for the agent's own prompt.
ALTER TABLE calls ADD COLUMN origin TEXT;
