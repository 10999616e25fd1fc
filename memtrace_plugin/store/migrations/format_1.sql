-- Format 1. {serial} and {bytes} are the two types that SQLite and PostgreSQL spell differently.
-- Times are microseconds since 1970 in UTC. `position` is the order of arrival.

CREATE TABLE memtrace_meta (name TEXT NOT NULL PRIMARY KEY, value TEXT NOT NULL);

-- A leaf's body is UTF-8. A branch's body is its children's digests, end to end.
CREATE TABLE memtrace_texts (digest {bytes} NOT NULL PRIMARY KEY, branch SMALLINT NOT NULL, body {bytes} NOT NULL);

-- `details` is JSON of the attributes and any unknown fields. When long, it is the text `details_digest` instead.
CREATE TABLE memtrace_variables (
  position {serial}, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, scope TEXT, experiment TEXT, space TEXT,
  time BIGINT, utc_offset INTEGER, details TEXT, details_digest {bytes},
  key TEXT, speaker TEXT, digest {bytes} NOT NULL, size INTEGER NOT NULL
);
CREATE INDEX memtrace_variables_scope ON memtrace_variables (scope, kind{then_position});
CREATE INDEX memtrace_variables_key ON memtrace_variables (key, scope) WHERE key IS NOT NULL;
CREATE INDEX memtrace_variables_hit ON memtrace_variables (digest) WHERE key IS NOT NULL;
CREATE INDEX memtrace_variables_answer ON memtrace_variables (time) WHERE kind = 'answer';

-- `links` is JSON: [inputs, outputs, retires]. `file` stands in for `run` in an import that names none.
CREATE TABLE memtrace_operations (
  position {serial}, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, scope TEXT, experiment TEXT, space TEXT,
  time BIGINT, utc_offset INTEGER, details TEXT, details_digest {bytes},
  name TEXT, status TEXT NOT NULL, error TEXT, parent TEXT, run TEXT, started BIGINT, ended BIGINT,
  links TEXT NOT NULL, file TEXT
);
CREATE INDEX memtrace_operations_scope ON memtrace_operations (scope, kind{then_position});
CREATE INDEX memtrace_operations_parent ON memtrace_operations (parent) WHERE parent IS NOT NULL;

-- The links again, by variable. `role`: 0 read, 1 written, 2 retired.
CREATE TABLE memtrace_edges (
  variable TEXT NOT NULL, role SMALLINT NOT NULL, operation TEXT NOT NULL, PRIMARY KEY (variable, role, operation)
){clustered};

-- The host's own session and user ids that were seen under a scope. '' is no experiment.
CREATE TABLE memtrace_aliases (
  scope TEXT NOT NULL, experiment TEXT NOT NULL, alias TEXT NOT NULL, PRIMARY KEY (scope, experiment, alias)
){clustered};
CREATE INDEX memtrace_aliases_alias ON memtrace_aliases (alias);

-- Diagnoses, labels and gaps, each whole as JSON.
CREATE TABLE memtrace_notes (
  position {serial}, type TEXT NOT NULL, id TEXT NOT NULL, scope TEXT, experiment TEXT, answer TEXT,
  body TEXT NOT NULL, UNIQUE (type, id)
);
CREATE INDEX memtrace_notes_scope ON memtrace_notes (type, scope);
CREATE INDEX memtrace_notes_answer ON memtrace_notes (answer);

-- The processes that recorded, for `doctor` and `run`. `launch` is the `memtrace run` that started one.
CREATE TABLE memtrace_runs (id TEXT NOT NULL PRIMARY KEY, launch TEXT, seen BIGINT NOT NULL, body TEXT NOT NULL);
CREATE INDEX memtrace_runs_seen ON memtrace_runs (seen)
