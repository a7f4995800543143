PRAGMA application_id = 1131766902;
-- A job store of version 2. This file must never change.
PRAGMA user_version = 2;
CREATE TABLE owner (user TEXT NOT NULL, host TEXT);
CREATE TABLE needs (
  submission INTEGER NOT NULL, job INTEGER NOT NULL, is_any INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (submission, job));
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT NOT NULL, command TEXT NOT NULL, note TEXT, cwd TEXT,
  submitted REAL NOT NULL, queued REAL NOT NULL, ended REAL, reason TEXT, tries INTEGER NOT NULL DEFAULT 0,
  last_try INTEGER, submission INTEGER, has_log INTEGER NOT NULL DEFAULT 0, retries INTEGER NOT NULL DEFAULT 0,
  line TEXT, position INTEGER, is_blocked INTEGER NOT NULL DEFAULT 0, is_cancelled INTEGER NOT NULL DEFAULT 0,
  request TEXT, context TEXT, patience REAL, gives_up REAL, awaited_by TEXT, session TEXT,
  is_held INTEGER NOT NULL DEFAULT 0, on_end TEXT, is_on_end_due INTEGER NOT NULL DEFAULT 0);
CREATE TABLE tries (
  id INTEGER PRIMARY KEY, job INTEGER NOT NULL, lease TEXT NOT NULL, record TEXT, gpus TEXT NOT NULL,
  labels TEXT NOT NULL, weight REAL NOT NULL, is_counted INTEGER NOT NULL, queued REAL NOT NULL,
  started REAL NOT NULL, seen REAL NOT NULL, outcome TEXT, exit INTEGER, signal INTEGER, peak_memory INTEGER,
  mean_utilization REAL, idle_seconds REAL, energy REAL, paused REAL, pauses INTEGER, lent REAL, within TEXT);
CREATE INDEX needs_by_job ON needs (job);
CREATE INDEX jobs_by_end ON jobs (ended) WHERE ended NOT NULL;
CREATE INDEX jobs_by_submission ON jobs (submission) WHERE submission NOT NULL;
CREATE TABLE submissions (
  id INTEGER PRIMARY KEY AUTOINCREMENT, environment TEXT NOT NULL, umask INTEGER NOT NULL, machine TEXT,
  context TEXT NOT NULL);
CREATE TABLE reservations (
  lease TEXT PRIMARY KEY, weight REAL NOT NULL, queued REAL NOT NULL, started REAL NOT NULL, ends REAL NOT NULL);
CREATE INDEX jobs_by_state ON jobs (state, context);
CREATE INDEX queue_in_order ON jobs (context, position) WHERE state = 'queued' AND is_blocked = 0;
CREATE INDEX queue_by_line ON jobs (context, line, awaited_by, position, state, is_blocked)
  WHERE state = 'queued' AND is_blocked = 0;
CREATE INDEX queue_by_patience ON jobs (context, gives_up) WHERE state = 'queued' AND gives_up NOT NULL;
CREATE INDEX jobs_by_session ON jobs (session) WHERE session NOT NULL;
CREATE INDEX jobs_to_tell ON jobs (context, ended) WHERE is_on_end_due;
CREATE INDEX tries_by_job ON tries (job);
CREATE INDEX tries_by_end ON tries (seen);
INSERT INTO owner VALUES ('u1', 'node1');
INSERT INTO jobs (id, state, command, cwd, submitted, queued, ended, tries, last_try, request) VALUES (1, 'done',
  '["python","train.py"]', '/', 1700000000.0, 1700000000.0, 1700007200.0, 1, 1, '{"count":1,"preempt":"pause"}');
INSERT INTO tries VALUES (1, 1, '3f2a9c81d004', NULL, 'GPU-0', '0', 1.0, 1, 1700000000.0, 1700000000.0, 1700007200.0,
  'done', 0, NULL, NULL, NULL, NULL, NULL, 1800.0, 3, 900.0, NULL);
