PRAGMA application_id = 1131766902;
-- A job store of version 1. This file must never change.
PRAGMA user_version = 1;
CREATE TABLE owner (user TEXT NOT NULL, host TEXT);
CREATE TABLE submissions (
  id INTEGER PRIMARY KEY AUTOINCREMENT, options TEXT NOT NULL, environment TEXT NOT NULL, umask INTEGER NOT NULL,
  machine TEXT, retries INTEGER NOT NULL);
CREATE TABLE needs (submission INTEGER NOT NULL, job INTEGER NOT NULL, PRIMARY KEY (submission, job));
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT NOT NULL, command TEXT NOT NULL, note TEXT, cwd TEXT,
  submitted REAL NOT NULL, queued REAL NOT NULL, ended REAL, reason TEXT, tries INTEGER NOT NULL DEFAULT 0,
  last_try INTEGER, submission INTEGER, has_log INTEGER NOT NULL DEFAULT 0, retries INTEGER NOT NULL DEFAULT 0,
  line TEXT, position INTEGER, is_blocked INTEGER NOT NULL DEFAULT 0, is_cancelled INTEGER NOT NULL DEFAULT 0,
  awaits TEXT, awaits_behind TEXT);
CREATE TABLE tries (
  id INTEGER PRIMARY KEY, job INTEGER NOT NULL, lease TEXT NOT NULL, record TEXT, gpus TEXT NOT NULL,
  labels TEXT NOT NULL, weight REAL NOT NULL, is_counted INTEGER NOT NULL, queued REAL NOT NULL,
  started REAL NOT NULL, seen REAL NOT NULL, outcome TEXT, exit INTEGER, signal INTEGER, peak_memory INTEGER,
  mean_utilization REAL, idle_seconds REAL, energy REAL);
CREATE INDEX needs_by_job ON needs (job);
CREATE INDEX jobs_by_state ON jobs (state, is_blocked, line, position);
CREATE INDEX jobs_by_end ON jobs (ended) WHERE ended NOT NULL;
CREATE INDEX jobs_by_submission ON jobs (submission) WHERE submission NOT NULL;
INSERT INTO owner VALUES ('u1', 'node1');
INSERT INTO submissions VALUES (1, '{"count":"2","for":7200.0}', '{"PATH":"/usr/bin:/bin"}', 18, NULL, 0);
INSERT INTO submissions VALUES (2, '{"share":"1/3","where":"sm >= 80"}',
  '{"PATH":"/usr/bin:/bin","WORD":"kept","CUDEV_LOCK_DIR":"/the/ledger","DESK":"/the/desk"}', 23, '"dgx-a100"', 2);
INSERT INTO jobs VALUES (1, 'failed', '["python","train.py","--note","it''s"]', 'a note', '/', 1700000000.5, 1700000000.5,
  1700003660.5, NULL, 1, 1, 1, 1, 0, '00000000000000aa', 1, 0, 0, NULL, NULL);
INSERT INTO jobs VALUES (2, 'ended', '["jupyter","lab"]', NULL, '/', 1700000100.0, 1700000100.0, 1700007300.0, NULL, 1, 2,
  NULL, 0, 0, NULL, NULL, 0, 0, NULL, NULL);
INSERT INTO jobs VALUES (3, 'queued', '["/bin/sh","-c","echo $WORD $(umask)"]', NULL, '/', 1700000200.0, 1700000200.0,
  NULL, 'GPUs 0-7: held by u2', 0, NULL, 2, 0, 2, '00000000000000bb', 2, 0, 0, 'GPU-0', '');
INSERT INTO tries VALUES (1, 1, '3f2a9c81d004', '/var/tmp/cudev/lease.1000.1700000060500000.3f2a9c81d004', 'GPU-0,GPU-1',
  '0,1', 2.0, 1, 1700000000.5, 1700000060.5, 1700003660.5, 'failed', 3, NULL, 10737418240, 80.5, 360.0, 7200000.0);
INSERT INTO tries VALUES (2, 2, '7e553903a008', NULL, 'GPU-2', '2', 0.25, 1, 1700000100.0, 1700000100.0, 1700007300.0,
  'ended', NULL, NULL, NULL, NULL, NULL, NULL);
