BEGIN TRANSACTION;
CREATE TABLE stoker_alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT stoker_alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "stoker_alembic_version" VALUES('0001');
CREATE TABLE stoker_alert_channels (
	digest TEXT NOT NULL, 
	name TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	told INTEGER DEFAULT 0 NOT NULL, 
	next_at DOUBLE DEFAULT 0 NOT NULL, 
	failures INTEGER DEFAULT 0 NOT NULL, 
	delivered_at DOUBLE, 
	error TEXT, 
	PRIMARY KEY (digest)
)
 WITHOUT ROWID

;
CREATE TABLE stoker_alert_events (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	at DOUBLE NOT NULL, 
	alert_id INTEGER NOT NULL, 
	clears BOOLEAN NOT NULL
);
CREATE TABLE stoker_alert_settings (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
)
 WITHOUT ROWID

;
CREATE TABLE stoker_alerts (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	opened_at DOUBLE NOT NULL, 
	cleared_at DOUBLE, 
	"key" TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	sentence TEXT NOT NULL, 
	remedy TEXT NOT NULL, 
	path TEXT NOT NULL, 
	jobs INTEGER NOT NULL
);
CREATE TABLE stoker_audit (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	at DOUBLE NOT NULL, 
	actor TEXT NOT NULL, 
	via TEXT NOT NULL, 
	action TEXT NOT NULL, 
	target TEXT NOT NULL, 
	changed INTEGER NOT NULL, 
	skipped INTEGER NOT NULL
);
INSERT INTO "stoker_audit" VALUES(1,1.79879273911900615692e+09,'admin','cli','delete','job 4',1,0);
INSERT INTO "stoker_audit" VALUES(2,1.79879273914496040344e+09,'admin','cli','pause','schedule monthly',1,0);
INSERT INTO "stoker_audit" VALUES(3,1.79879273914959645271e+09,'admin','cli','pause','queue reports',1,0);
INSERT INTO "stoker_audit" VALUES(4,1.79879273933147406578e+09,'admin','cli','add user','admin (operator)',1,0);
CREATE TABLE stoker_batches (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	name TEXT NOT NULL, 
	size INTEGER NOT NULL, 
	created_at DOUBLE NOT NULL, 
	finished_at DOUBLE, 
	outcome TEXT NOT NULL
);
INSERT INTO "stoker_batches" VALUES(1,'January',1,1.79879273914286518097e+09,NULL,'unfinished');
CREATE TABLE stoker_count_changes (
	batch_id INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	task TEXT NOT NULL, 
	cause TEXT NOT NULL, 
	jobs BIGINT NOT NULL, 
	arrivals BIGINT NOT NULL
);
CREATE TABLE stoker_counts (
	batch_id INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	task TEXT NOT NULL, 
	cause TEXT NOT NULL, 
	jobs BIGINT NOT NULL, 
	arrivals BIGINT NOT NULL, 
	PRIMARY KEY (batch_id, state, queue, task, cause)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_counts" VALUES(0,'awaiting','default','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'deleted','default','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'enqueued','default','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'enqueued','urgent','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'failed','default','shop.bill','ValueError at shop.py:7 in send',1,0);
INSERT INTO "stoker_counts" VALUES(0,'processing','default','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'scheduled','default','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'scheduled','default','shop.bill','ValueError at shop.py:7 in send',1,0);
INSERT INTO "stoker_counts" VALUES(0,'succeeded','default','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(1,'enqueued','','','',1,0);
CREATE TABLE stoker_declarations (
	server_id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	PRIMARY KEY (server_id, kind, name)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_declarations" VALUES(1,'schedule','monthly');
INSERT INTO "stoker_declarations" VALUES(1,'task','shop.bill');
INSERT INTO "stoker_declarations" VALUES(1,'task','shop.emails.send');
INSERT INTO "stoker_declarations" VALUES(1,'task','shop.report');
INSERT INTO "stoker_declarations" VALUES(2,'schedule','monthly');
INSERT INTO "stoker_declarations" VALUES(2,'task','shop.bill');
INSERT INTO "stoker_declarations" VALUES(2,'task','shop.emails.send');
INSERT INTO "stoker_declarations" VALUES(2,'task','shop.report');
CREATE TABLE stoker_dependencies (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	child_id INTEGER NOT NULL, 
	parent_id INTEGER, 
	parent_batch_id INTEGER, 
	condition TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	stale BOOLEAN NOT NULL
);
INSERT INTO "stoker_dependencies" VALUES(1,8,1,NULL,'succeeded','unfinished',1);
INSERT INTO "stoker_dependencies" VALUES(2,8,7,NULL,'succeeded','unfinished',1);
CREATE TABLE stoker_events (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	job_id INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	kind TEXT NOT NULL, 
	from_state TEXT, 
	state TEXT, 
	run INTEGER NOT NULL, 
	server_id INTEGER, 
	due_at DOUBLE, 
	started_at DOUBLE, 
	finished_at DOUBLE, 
	actor TEXT, 
	message TEXT NOT NULL, 
	error_type TEXT, 
	error_message TEXT, 
	error_traceback TEXT
);
INSERT INTO "stoker_events" VALUES(1,2,1.79879273910661935806e+09,'failed','processing','failed',1,2,1.7987927390961689949e+09,1.79879273910374546051e+09,NULL,NULL,'Attempt 1 failed; it will not be retried.','ValueError','boom','Traceback
ValueError: boom
');
INSERT INTO "stoker_events" VALUES(2,3,1.7987927391149020195e+09,'failed','processing','scheduled',1,2,1.79879273911244702339e+09,1.79879273911308550835e+09,NULL,NULL,'Attempt 1 failed; retrying in 1 s.','ValueError','boom','Traceback
ValueError: boom
');
INSERT INTO "stoker_events" VALUES(3,4,1.79879273911900615692e+09,'deleted','enqueued','deleted',0,NULL,1.79879273911827802658e+09,NULL,NULL,'admin','Deleted by admin.',NULL,NULL,NULL);
CREATE TABLE stoker_firings (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	schedule_id INTEGER NOT NULL, 
	due_at DOUBLE NOT NULL, 
	outcome TEXT NOT NULL, 
	times INTEGER NOT NULL, 
	job_id INTEGER
);
CREATE TABLE stoker_jobs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	created_at DOUBLE NOT NULL, 
	due_at DOUBLE NOT NULL, 
	listed_at DOUBLE NOT NULL, 
	started_at DOUBLE, 
	finished_at DOUBLE, 
	server_id INTEGER, 
	rank INTEGER DEFAULT 0 NOT NULL, 
	run INTEGER DEFAULT 0 NOT NULL, 
	failures INTEGER DEFAULT 0 NOT NULL, 
	losses INTEGER DEFAULT 0 NOT NULL, 
	rescues INTEGER DEFAULT 0 NOT NULL, 
	handling SMALLINT DEFAULT 0 NOT NULL, 
	holds_key BOOLEAN DEFAULT 0 NOT NULL, 
	watched BOOLEAN DEFAULT 0 NOT NULL, 
	stranded BOOLEAN DEFAULT 0 NOT NULL, 
	unneeded BOOLEAN DEFAULT 0 NOT NULL, 
	state TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	task TEXT NOT NULL, 
	stop_request TEXT, 
	unique_key TEXT, 
	unique_until TEXT, 
	limit_key TEXT, 
	batch_id INTEGER, 
	schedule_id INTEGER, 
	cause TEXT, 
	progress_done DOUBLE, 
	progress_total DOUBLE, 
	options TEXT, 
	error_type TEXT, 
	error_message TEXT, 
	error_traceback TEXT, 
	preview TEXT, 
	args TEXT NOT NULL, 
	result TEXT, 
	checkpoint TEXT
);
INSERT INTO "stoker_jobs" VALUES(1,1.79879273908606791496e+09,1.79879273908606791496e+09,1.7987927390938141346e+09,1.79879273908822894096e+09,1.7987927390938141346e+09,1,0,1,0,0,3,0,0,0,0,0,'succeeded','default','shop.bill',NULL,NULL,NULL,'1',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"customer_id":1,"month":"2027-01-01"}','"paid"',NULL);
INSERT INTO "stoker_jobs" VALUES(2,1.7987927390961689949e+09,1.7987927390961689949e+09,1.79879273910661935806e+09,1.79879273910374546051e+09,1.79879273910661935806e+09,2,0,1,1,0,3,0,0,0,0,0,'failed','default','shop.bill',NULL,NULL,NULL,'2',NULL,NULL,'ValueError at shop.py:7 in send',NULL,NULL,NULL,'ValueError','boom','Traceback
ValueError: boom
',NULL,'{"customer_id":2,"month":"2027-01-01"}',NULL,NULL);
INSERT INTO "stoker_jobs" VALUES(3,1.79879273911244702339e+09,1.7987927401149020195e+09,1.7987927401149020195e+09,NULL,NULL,NULL,0,1,1,0,3,0,0,0,0,0,'scheduled','default','shop.bill',NULL,NULL,NULL,'3',NULL,NULL,'ValueError at shop.py:7 in send',NULL,NULL,NULL,'ValueError','boom','Traceback
ValueError: boom
',NULL,'{"customer_id":3,"month":"2027-01-01"}',NULL,NULL);
INSERT INTO "stoker_jobs" VALUES(4,1.79879273911827802658e+09,1.79879273911827802658e+09,1.79879273911900615692e+09,NULL,1.79879273911900615692e+09,NULL,0,0,0,0,0,0,0,0,0,0,'deleted','default','shop.bill',NULL,NULL,NULL,'4',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"customer_id":4,"month":"2027-01-01"}',NULL,NULL);
INSERT INTO "stoker_jobs" VALUES(5,1798792739.12525,4733510400.0,4733510400.0,NULL,NULL,NULL,0,0,0,0,0,1,1,0,0,0,'scheduled','default','shop.bill',NULL,'five','started','5',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"customer_id":5,"month":"2027-01-01"}',NULL,NULL);
INSERT INTO "stoker_jobs" VALUES(6,1.79879273912691140175e+09,1.79879273912691140175e+09,1.79879273912738108635e+09,1.79879273912738108635e+09,NULL,1,0,1,0,0,3,0,0,0,0,0,'processing','default','shop.bill',NULL,NULL,NULL,'6',NULL,NULL,NULL,1.0,2.0,NULL,NULL,NULL,NULL,NULL,'{"customer_id":6,"month":"2027-01-01"}',NULL,'50');
INSERT INTO "stoker_jobs" VALUES(7,1.79879273913459968567e+09,1.79879273913459968567e+09,1.79879273913459968567e+09,NULL,NULL,NULL,-5,0,0,0,0,0,0,0,0,0,'enqueued','urgent','shop.bill',NULL,NULL,NULL,'7',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"customer_id":7,"month":"2027-01-01","pin":{"$secret":"4711-x"}}',NULL,NULL);
INSERT INTO "stoker_jobs" VALUES(8,1.79879273913805437088e+09,1.79879273913805437088e+09,1.79879273913805437088e+09,NULL,NULL,NULL,0,0,0,0,0,0,0,0,0,0,'awaiting','default','shop.bill',NULL,NULL,NULL,'8',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"customer_id":8,"month":"2027-01-01"}',NULL,NULL);
INSERT INTO "stoker_jobs" VALUES(9,1.79879273914351534843e+09,1.79879273914351534843e+09,1.79879273914351534843e+09,NULL,NULL,NULL,0,0,0,0,0,0,0,0,0,0,'enqueued','default','shop.bill',NULL,NULL,NULL,'9',1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"$detailed":[{"customer_id":9,"month":"2027-01-01","at":"2120-01-01T09:00:00+09:00"},{"inside":{"at":"Asia/Tokyo"}}]}',NULL,NULL);
CREATE TABLE stoker_logs (
	job_id INTEGER NOT NULL, 
	run INTEGER NOT NULL, 
	number BIGINT NOT NULL, 
	at DOUBLE NOT NULL, 
	level TEXT NOT NULL, 
	logger TEXT NOT NULL, 
	message TEXT NOT NULL, 
	PRIMARY KEY (job_id, run, number)
);
INSERT INTO "stoker_logs" VALUES(6,1,1,1.79879273912893724442e+09,'INFO','shop','Halfway é');
CREATE TABLE stoker_meta (
	database_id TEXT NOT NULL, 
	oldest_admitted INTEGER NOT NULL, 
	PRIMARY KEY (database_id)
);
INSERT INTO "stoker_meta" VALUES('cbd7e566-7208-493e-afaf-8709a4fdad10',1);
CREATE TABLE stoker_operation_steps (
	operation_id INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	targets TEXT NOT NULL, 
	PRIMARY KEY (operation_id, position)
);
CREATE TABLE stoker_operations (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	action TEXT NOT NULL, 
	description TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	status TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	confirmed_at DOUBLE, 
	spread DOUBLE DEFAULT 0 NOT NULL, 
	total INTEGER DEFAULT 0 NOT NULL, 
	changed INTEGER DEFAULT 0 NOT NULL, 
	skipped INTEGER DEFAULT 0 NOT NULL, 
	audit_id INTEGER
);
CREATE TABLE stoker_pauses (
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	actor TEXT NOT NULL, 
	PRIMARY KEY (kind, name)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_pauses" VALUES('queue','reports',1.79879273914959645271e+09,'admin');
CREATE TABLE stoker_permits (
	task TEXT NOT NULL, 
	limit_key TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	used INTEGER NOT NULL, 
	last_taken_at DOUBLE NOT NULL, 
	PRIMARY KEY (task, limit_key, kind, expires_at)
)
 WITHOUT ROWID

;
CREATE TABLE stoker_schedules (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	app TEXT NOT NULL, 
	name TEXT NOT NULL, 
	in_code BOOLEAN NOT NULL, 
	task TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	priority INTEGER NOT NULL, 
	cron TEXT, 
	timezone TEXT NOT NULL, 
	every DOUBLE, 
	overlap TEXT NOT NULL, 
	missed TEXT NOT NULL, 
	next_at DOUBLE, 
	paused BOOLEAN DEFAULT 0 NOT NULL, 
	retired_at DOUBLE, 
	created_at DOUBLE NOT NULL, 
	skips_in_a_row INTEGER DEFAULT 0 NOT NULL, 
	last_fired_at DOUBLE, 
	last_job_id INTEGER, 
	limit_key TEXT, 
	options TEXT, 
	args TEXT NOT NULL
);
INSERT INTO "stoker_schedules" VALUES(1,'shop','monthly',1,'shop.bill','default',0,'0 0 1 * *','Europe/Berlin',NULL,'skip','once',NULL,1,NULL,1.79879273906889390945e+09,0,NULL,NULL,'0',NULL,'{"customer_id":0,"month":"2027-01-01"}');
CREATE TABLE stoker_servers (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	name TEXT NOT NULL, 
	app TEXT NOT NULL, 
	queues TEXT, 
	workers INTEGER NOT NULL, 
	async_jobs INTEGER NOT NULL, 
	busy_workers INTEGER DEFAULT 0 NOT NULL, 
	busy_async INTEGER DEFAULT 0 NOT NULL, 
	aborted_after DOUBLE NOT NULL, 
	server_timeout DOUBLE NOT NULL, 
	started_at DOUBLE NOT NULL, 
	heartbeat_at DOUBLE NOT NULL, 
	steady_since DOUBLE NOT NULL, 
	command TEXT, 
	ended_at DOUBLE, 
	declared_dead BOOLEAN DEFAULT 0 NOT NULL
);
INSERT INTO "stoker_servers" VALUES(1,'web-1:17','shop',NULL,10,100,0,0,6.0,12.0,1.79879273906889390945e+09,1.79879273906889390945e+09,1.79879273906889390945e+09,NULL,NULL,0);
INSERT INTO "stoker_servers" VALUES(2,'web-1:17','shop',NULL,10,100,0,0,600.0,1200.0,1.79879273909912729263e+09,1.79879273909912729263e+09,1.79879273909912729263e+09,NULL,NULL,0);
CREATE TABLE stoker_sessions (
	digest TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	basis TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (digest)
)
 WITHOUT ROWID

;
CREATE TABLE stoker_sign_in_attempts (
	digest TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (digest)
)
 WITHOUT ROWID

;
CREATE TABLE stoker_stacks (
	job_id INTEGER NOT NULL, 
	run INTEGER NOT NULL, 
	requested_at DOUBLE NOT NULL, 
	taken_at DOUBLE, 
	stack TEXT, 
	PRIMARY KEY (job_id)
);
CREATE TABLE stoker_stats (
	resolution INTEGER NOT NULL, 
	bucket BIGINT NOT NULL, 
	queue TEXT NOT NULL, 
	task TEXT NOT NULL, 
	arrived BIGINT NOT NULL, 
	succeeded BIGINT NOT NULL, 
	failed BIGINT NOT NULL, 
	run_seconds DOUBLE NOT NULL, 
	wait_seconds DOUBLE NOT NULL, 
	run_times TEXT NOT NULL, 
	wait_times TEXT NOT NULL, 
	PRIMARY KEY (resolution, bucket, queue, task)
);
INSERT INTO "stoker_stats" VALUES(10,1798792730,'default','shop.bill',6,1,2,1.0,1.5,'[[128,1]]','[[120,3]]');
INSERT INTO "stoker_stats" VALUES(10,1798792730,'urgent','shop.bill',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(60,1798792680,'default','shop.bill',6,1,2,1.0,1.5,'[[128,1]]','[[120,3]]');
INSERT INTO "stoker_stats" VALUES(60,1798792680,'urgent','shop.bill',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(900,1798792200,'default','shop.bill',6,1,2,1.0,1.5,'[[128,1]]','[[120,3]]');
INSERT INTO "stoker_stats" VALUES(900,1798792200,'urgent','shop.bill',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(3600,1798790400,'default','shop.bill',6,1,2,1.0,1.5,'[[128,1]]','[[120,3]]');
INSERT INTO "stoker_stats" VALUES(3600,1798790400,'urgent','shop.bill',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(0,0,'default','shop.bill',6,1,2,1.0,1.5,'[[128,1]]','[[120,3]]');
INSERT INTO "stoker_stats" VALUES(0,0,'urgent','shop.bill',1,0,0,0.0,0.0,'[]','[]');
CREATE TABLE stoker_tasks (
	name TEXT NOT NULL, 
	app TEXT NOT NULL, 
	declared_at DOUBLE NOT NULL, 
	spec TEXT NOT NULL, 
	parameters TEXT NOT NULL, 
	defaults TEXT NOT NULL, 
	recent_times TEXT, 
	PRIMARY KEY (name)
);
INSERT INTO "stoker_tasks" VALUES('shop.bill','shop',1.79879273909912729263e+09,'{"name":"shop.bill","queue":"default","priority":0,"is_async":false,"retries":10,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":1,"rate":null,"limit_key":"{customer_id}"}','{"required": ["customer_id", "month"], "additionalProperties": false, "properties": {"customer_id": {"title": "Customer Id", "type": "integer"}, "month": {"format": "date", "title": "Month", "type": "string", "x-pydantic": {"type": "date"}}, "pin": {"anyOf": [{"format": "password", "type": "string", "writeOnly": true}, {"type": "null"}], "title": "Pin"}, "at": {"anyOf": [{"format": "date-time", "type": "string", "x-pydantic": {"microseconds_precision": "truncate", "type": "datetime"}}, {"type": "null"}], "title": "At", "default": null}}, "title": "Arguments", "type": "object"}','{}','[[128,1]]');
INSERT INTO "stoker_tasks" VALUES('shop.emails.send','shop',1.79879273909912729263e+09,'{"name":"shop.emails.send","queue":"default","priority":0,"is_async":false,"retries":10,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null}','{"required": [], "additionalProperties": true, "properties": {}, "title": "Arguments", "type": "object"}','{}',NULL);
INSERT INTO "stoker_tasks" VALUES('shop.report','shop',1.79879273909912729263e+09,'{"name":"shop.report","queue":"reports","priority":0,"is_async":false,"retries":3,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null}','{"required": ["customer_id"], "additionalProperties": false, "properties": {"customer_id": {"title": "Customer Id", "type": "integer"}, "month": {"anyOf": [{"format": "date", "type": "string", "x-pydantic": {"type": "date"}}, {"type": "null"}], "title": "Month", "default": null}}, "title": "Arguments", "type": "object"}','{}',NULL);
CREATE TABLE stoker_tokens (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	digest TEXT NOT NULL, 
	PRIMARY KEY (name)
)
 WITHOUT ROWID

;
CREATE TABLE stoker_users (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	password_hash TEXT NOT NULL, 
	PRIMARY KEY (name)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_users" VALUES('admin','operator',1.79879273933147406578e+09,'$argon2id$v=19$m=65536,t=3,p=4$JfMg7yGKmpTE7fW9sEKgCg$ji07oBGfKGCmpAfGD+9He6HysNknS161pfu63Eltp/s');
CREATE INDEX stoker_alert_events_alert ON stoker_alert_events (alert_id);
CREATE INDEX stoker_alerts_cleared ON stoker_alerts (cleared_at, id) WHERE cleared_at IS NOT NULL;
CREATE INDEX stoker_alerts_open ON stoker_alerts (id) WHERE cleared_at IS NULL;
CREATE INDEX stoker_audit_at ON stoker_audit (at);
CREATE INDEX stoker_batches_finished ON stoker_batches (finished_at);
CREATE INDEX stoker_dependencies_batch ON stoker_dependencies (parent_batch_id) WHERE parent_batch_id IS NOT NULL;
CREATE INDEX stoker_dependencies_child ON stoker_dependencies (child_id, outcome);
CREATE INDEX stoker_dependencies_parent ON stoker_dependencies (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX stoker_dependencies_reviving ON stoker_dependencies (id) WHERE stale AND outcome = 'failed';
CREATE INDEX stoker_dependencies_stale ON stoker_dependencies (id) WHERE stale;
CREATE INDEX stoker_events_job ON stoker_events (job_id, id);
CREATE INDEX stoker_firings_schedule ON stoker_firings (schedule_id, id);
CREATE INDEX stoker_jobs_batch ON stoker_jobs (batch_id, state, id) WHERE batch_id IS NOT NULL;
CREATE INDEX stoker_jobs_causes ON stoker_jobs (state, task, cause, listed_at, id) WHERE cause IS NOT NULL AND state IN ('failed', 'scheduled');
CREATE INDEX stoker_jobs_keyed ON stoker_jobs (queue, task, handling, limit_key, rank, due_at, id) WHERE state = 'enqueued' AND limit_key IS NOT NULL;
CREATE INDEX stoker_jobs_lanes ON stoker_jobs (queue, task, handling, rank, due_at, id) WHERE state = 'enqueued';
CREATE INDEX stoker_jobs_listed ON stoker_jobs (state, listed_at, id) WHERE state <> 'enqueued';
CREATE INDEX stoker_jobs_retrying ON stoker_jobs (listed_at, id) WHERE cause IS NOT NULL AND state = 'scheduled';
CREATE INDEX stoker_jobs_schedule ON stoker_jobs (schedule_id) WHERE schedule_id IS NOT NULL AND finished_at IS NULL;
CREATE INDEX stoker_jobs_stranded ON stoker_jobs (batch_id, state, stranded) WHERE batch_id IS NOT NULL AND state = 'awaiting';
CREATE UNIQUE INDEX stoker_jobs_unique ON stoker_jobs (task, unique_key) WHERE holds_key;
CREATE INDEX stoker_jobs_watched ON stoker_jobs (id) WHERE watched AND finished_at IS NOT NULL;
CREATE INDEX stoker_operations_status ON stoker_operations (status, created_at);
CREATE INDEX stoker_permits_expiry ON stoker_permits (expires_at);
CREATE UNIQUE INDEX stoker_schedules_name ON stoker_schedules (app, name);
CREATE INDEX stoker_schedules_next ON stoker_schedules (app, next_at);
CREATE INDEX stoker_servers_ended ON stoker_servers (ended_at);
CREATE INDEX stoker_sessions_expiry ON stoker_sessions (expires_at);
CREATE INDEX stoker_sign_in_attempts_expiry ON stoker_sign_in_attempts (expires_at);
CREATE UNIQUE INDEX stoker_tokens_digest ON stoker_tokens (digest);
CREATE TRIGGER stoker_count_insert AFTER INSERT ON stoker_jobs  BEGIN INSERT INTO stoker_counts (batch_id, state, queue, task, cause, jobs, arrivals) VALUES (0, new.state, new.queue, new.task, CASE WHEN new.state IN ('failed', 'scheduled') THEN coalesce(new.cause, '') ELSE '' END, 1, new.state = 'enqueued') ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, arrivals = arrivals + excluded.arrivals; END;
CREATE TRIGGER stoker_count_insert_in_batch AFTER INSERT ON stoker_jobs WHEN new.batch_id IS NOT NULL BEGIN INSERT INTO stoker_counts (batch_id, state, queue, task, cause, jobs, arrivals) VALUES (new.batch_id, new.state, '', '', '', 1, 0) ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, arrivals = arrivals + excluded.arrivals; END;
CREATE TRIGGER stoker_count_update AFTER UPDATE OF state ON stoker_jobs  BEGIN INSERT INTO stoker_counts (batch_id, state, queue, task, cause, jobs, arrivals) VALUES (0, old.state, old.queue, old.task, CASE WHEN old.state IN ('failed', 'scheduled') THEN coalesce(old.cause, '') ELSE '' END, -1, 0) ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, arrivals = arrivals + excluded.arrivals; INSERT INTO stoker_counts (batch_id, state, queue, task, cause, jobs, arrivals) VALUES (0, new.state, new.queue, new.task, CASE WHEN new.state IN ('failed', 'scheduled') THEN coalesce(new.cause, '') ELSE '' END, 1, new.state = 'enqueued' AND old.state <> 'processing') ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, arrivals = arrivals + excluded.arrivals; END;
CREATE TRIGGER stoker_count_update_in_batch AFTER UPDATE OF state ON stoker_jobs WHEN old.batch_id IS NOT NULL BEGIN INSERT INTO stoker_counts (batch_id, state, queue, task, cause, jobs, arrivals) VALUES (old.batch_id, old.state, '', '', '', -1, 0) ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, arrivals = arrivals + excluded.arrivals; INSERT INTO stoker_counts (batch_id, state, queue, task, cause, jobs, arrivals) VALUES (new.batch_id, new.state, '', '', '', 1, 0) ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, arrivals = arrivals + excluded.arrivals; END;
CREATE TRIGGER stoker_count_delete AFTER DELETE ON stoker_jobs  BEGIN INSERT INTO stoker_counts (batch_id, state, queue, task, cause, jobs, arrivals) VALUES (0, old.state, old.queue, old.task, CASE WHEN old.state IN ('failed', 'scheduled') THEN coalesce(old.cause, '') ELSE '' END, -1, 0) ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, arrivals = arrivals + excluded.arrivals; END;
CREATE TRIGGER stoker_count_delete_in_batch AFTER DELETE ON stoker_jobs WHEN old.batch_id IS NOT NULL BEGIN INSERT INTO stoker_counts (batch_id, state, queue, task, cause, jobs, arrivals) VALUES (old.batch_id, old.state, '', '', '', -1, 0) ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, arrivals = arrivals + excluded.arrivals; END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('stoker_schedules',1);
INSERT INTO "sqlite_sequence" VALUES('stoker_servers',2);
INSERT INTO "sqlite_sequence" VALUES('stoker_jobs',9);
INSERT INTO "sqlite_sequence" VALUES('stoker_events',3);
INSERT INTO "sqlite_sequence" VALUES('stoker_audit',4);
INSERT INTO "sqlite_sequence" VALUES('stoker_dependencies',2);
INSERT INTO "sqlite_sequence" VALUES('stoker_batches',1);
COMMIT;
