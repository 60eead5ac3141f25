-- A copy of every run's summary, in the order in which lists show them. A deleted run keeps a
-- row without a summary for a while, so that older news of it that comes late is ignored.
CREATE TABLE runs (
  started_at INTEGER NOT NULL,
  id TEXT NOT NULL,
  revision INTEGER NOT NULL,
  status TEXT,
  phase TEXT,
  waiting INTEGER NOT NULL,
  summary TEXT,
  PRIMARY KEY (started_at, id)
) WITHOUT ROWID;
CREATE INDEX runs_by_status ON runs (status, started_at, id);
CREATE INDEX runs_waiting ON runs (started_at, id) WHERE waiting = 1;
CREATE INDEX runs_deleted ON runs (revision) WHERE summary IS NULL;
