-- NULL for a run that has no owner, and once it is deleted.
ALTER TABLE runs ADD COLUMN owner TEXT;
ALTER TABLE runs ADD COLUMN warned INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET warned = 1 WHERE status = 'running' AND json_extract(summary, '$.warned');

-- Both are partial, so a run that has no owner and no warning writes no row to either.
CREATE INDEX runs_by_owner ON runs (owner, status, started_at, id) WHERE owner IS NOT NULL;
CREATE INDEX runs_warned ON runs (started_at, id) WHERE warned = 1;
