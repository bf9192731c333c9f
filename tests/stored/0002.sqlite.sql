BEGIN TRANSACTION;
CREATE TABLE stoker_alembic_version (version_num VARCHAR(32) NOT NULL, CONSTRAINT stoker_alembic_version_pkc PRIMARY KEY (version_num));
INSERT INTO "stoker_alembic_version" VALUES('0002');
CREATE TABLE stoker_alert_channels (
	digest TEXT NOT NULL, 
	name TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	told INTEGER DEFAULT 0 NOT NULL, 
	next_at DOUBLE DEFAULT 0 NOT NULL, 
	failures INTEGER DEFAULT 0 NOT NULL, 
	delivered_at DOUBLE, 
	error TEXT, seen_at DOUBLE, 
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
INSERT INTO "stoker_alert_settings" VALUES('secret_names of app shop','["password", "passwd", "pwd", "passphrase", "passcode", "token", "secret", "key", "authorization", "authorisation", "auth", "bearer", "jwt", "credential", "cookie", "api_key", "access_key", "private_key", "secret_key", "access_token", "api_token", "auth_token", "refresh_token", "api_secret", "client_secret"]');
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
, ending TEXT, recovered BOOLEAN);
CREATE TABLE stoker_audit (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	at DOUBLE NOT NULL, 
	actor TEXT NOT NULL, 
	via TEXT NOT NULL, 
	action TEXT NOT NULL, 
	target TEXT NOT NULL, 
	changed INTEGER NOT NULL, 
	skipped INTEGER NOT NULL
, listed INTEGER);
INSERT INTO "stoker_audit" VALUES(1,1.79892202196005797386e+09,'admin','cli','pause','schedule payday',1,0,0);
INSERT INTO "stoker_audit" VALUES(2,1.79892202304450893402e+09,'admin','cli','signal','job 6: approval',1,0,1);
INSERT INTO "stoker_audit" VALUES(3,1.79892202382843494415e+09,'admin','cli','create token','checkout (enqueuer)',1,0,0);
INSERT INTO "stoker_audit" VALUES(4,1.79892202430428195e+09,'checkout (token)','api','run','task shop.label, as job 11',1,0,1);
INSERT INTO "stoker_audit" VALUES(5,1.79892202431462812424e+09,'admin','cli','add','schedule first saturday',1,0,0);
INSERT INTO "stoker_audit" VALUES(6,1.79892202433094716072e+09,'admin','cli','pause','schedule first saturday',1,0,0);
INSERT INTO "stoker_audit" VALUES(7,1.79892202456737875938e+09,'admin','cli','delete','job 15',1,0,1);
INSERT INTO "stoker_audit" VALUES(8,1.79892202474720096588e+09,'admin','cli','pause','schedule monthly',1,0,0);
INSERT INTO "stoker_audit" VALUES(9,1.79892202477262043953e+09,'admin','cli','pause','queue reports',1,0,0);
INSERT INTO "stoker_audit" VALUES(10,1.79892202605349421501e+09,'admin','cli','add user','admin (operator)',1,0,0);
CREATE TABLE stoker_audit_jobs (
	audit_id INTEGER NOT NULL, 
	skipped BOOLEAN NOT NULL, 
	job_id INTEGER NOT NULL, 
	reason TEXT, 
	PRIMARY KEY (audit_id, skipped, job_id)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_audit_jobs" VALUES(2,0,6,NULL);
INSERT INTO "stoker_audit_jobs" VALUES(4,0,11,NULL);
INSERT INTO "stoker_audit_jobs" VALUES(7,0,15,NULL);
CREATE TABLE stoker_batches (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	name TEXT NOT NULL, 
	size INTEGER NOT NULL, 
	created_at DOUBLE NOT NULL, 
	finished_at DOUBLE, 
	outcome TEXT NOT NULL
, job_id INTEGER, awaited BOOLEAN);
INSERT INTO "stoker_batches" VALUES(1,'labels',2,1.79892202179979205132e+09,NULL,'unfinished',3,1);
INSERT INTO "stoker_batches" VALUES(2,'January',1,1.79892202473385214806e+09,NULL,'unfinished',NULL,NULL);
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
INSERT INTO "stoker_counts" VALUES(0,'awaiting','orders','shop.fulfil','',2,0);
INSERT INTO "stoker_counts" VALUES(0,'deleted','default','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'enqueued','default','shop.apologise','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'enqueued','default','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'enqueued','default','shop.label','',4,0);
INSERT INTO "stoker_counts" VALUES(0,'enqueued','orders','shop.fulfil','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'enqueued','urgent','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'failed','default','shop.bill','ValueError at shop.py:7 in send',1,0);
INSERT INTO "stoker_counts" VALUES(0,'failed','default','shop.label','ValueError at shop.py:7 in send',1,0);
INSERT INTO "stoker_counts" VALUES(0,'processing','default','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'scheduled','default','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'scheduled','default','shop.bill','ValueError at shop.py:7 in send',1,0);
INSERT INTO "stoker_counts" VALUES(0,'scheduled','default','shop.label','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'scheduled','orders','shop.fulfil','',1,0);
INSERT INTO "stoker_counts" VALUES(0,'succeeded','default','shop.bill','',1,0);
INSERT INTO "stoker_counts" VALUES(1,'enqueued','','','',2,0);
INSERT INTO "stoker_counts" VALUES(2,'enqueued','','','',1,0);
CREATE TABLE stoker_declarations (
	server_id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	PRIMARY KEY (server_id, kind, name)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_declarations" VALUES(2,'schedule','monthly');
INSERT INTO "stoker_declarations" VALUES(2,'schedule','payday');
INSERT INTO "stoker_declarations" VALUES(2,'task','shop.apologise');
INSERT INTO "stoker_declarations" VALUES(2,'task','shop.bill');
INSERT INTO "stoker_declarations" VALUES(2,'task','shop.emails.send');
INSERT INTO "stoker_declarations" VALUES(2,'task','shop.fulfil');
INSERT INTO "stoker_declarations" VALUES(2,'task','shop.label');
INSERT INTO "stoker_declarations" VALUES(2,'task','shop.report');
INSERT INTO "stoker_declarations" VALUES(3,'schedule','monthly');
INSERT INTO "stoker_declarations" VALUES(3,'schedule','payday');
INSERT INTO "stoker_declarations" VALUES(3,'task','shop.apologise');
INSERT INTO "stoker_declarations" VALUES(3,'task','shop.bill');
INSERT INTO "stoker_declarations" VALUES(3,'task','shop.emails.send');
INSERT INTO "stoker_declarations" VALUES(3,'task','shop.fulfil');
INSERT INTO "stoker_declarations" VALUES(3,'task','shop.label');
INSERT INTO "stoker_declarations" VALUES(3,'task','shop.report');
CREATE TABLE stoker_dependencies (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	child_id INTEGER NOT NULL, 
	parent_id INTEGER, 
	parent_batch_id INTEGER, 
	condition TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	stale BOOLEAN NOT NULL
);
INSERT INTO "stoker_dependencies" VALUES(1,10,9,NULL,'failed','failed',0);
INSERT INTO "stoker_dependencies" VALUES(2,19,12,NULL,'succeeded','unfinished',1);
INSERT INTO "stoker_dependencies" VALUES(3,19,18,NULL,'succeeded','unfinished',1);
CREATE TABLE stoker_depths (
	queue TEXT NOT NULL, 
	depth BIGINT NOT NULL, 
	history TEXT NOT NULL, 
	PRIMARY KEY (queue)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_depths" VALUES('default',6,'[[1798922022.71,2],[1798922026.07,6]]');
INSERT INTO "stoker_depths" VALUES('orders',1,'[[1798922026.07,1]]');
INSERT INTO "stoker_depths" VALUES('urgent',1,'[[1798922026.07,1]]');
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
, silent_since DOUBLE, step TEXT);
INSERT INTO "stoker_events" VALUES(1,1,1.79892202109343671799e+09,'waiting','processing','scheduled',1,1,1.79892198703329801559e+09,1.79892202057577180862e+09,NULL,NULL,'Sleeps for 33965 days, at "nap".',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "stoker_events" VALUES(2,2,1.79892202115550398827e+09,'waiting','processing','awaiting',1,1,1.79892198706417441368e+09,1.7989220211415553093e+09,NULL,NULL,'Waits for the signal "approval", for up to 36500 days.',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "stoker_events" VALUES(3,3,1.7989220218757455349e+09,'waiting','processing','awaiting',1,1,1.79892198707056236267e+09,1.79892202173053431511e+09,NULL,NULL,'Waits for the children of "labels".',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "stoker_events" VALUES(4,10,1.79892202368661403656e+09,'released','awaiting','enqueued',0,NULL,1.79892202368661403656e+09,NULL,NULL,NULL,'Enqueued by on_failure of job 9.',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "stoker_events" VALUES(5,9,1.79892202368661403656e+09,'failed','processing','failed',1,2,1.79892202334091758728e+09,1.79892202359819960594e+09,NULL,NULL,'Attempt 1 failed; it will not be retried. on_failure enqueued job 10 (shop.apologise).','ValueError','boom','Traceback
ValueError: boom
',NULL,NULL);
INSERT INTO "stoker_events" VALUES(6,13,1.79892202449501037598e+09,'failed','processing','failed',1,2,1.79892202447401881218e+09,1798922024.47766,NULL,NULL,'Attempt 1 failed; it will not be retried.','ValueError','boom','Traceback
ValueError: boom
',NULL,NULL);
INSERT INTO "stoker_events" VALUES(7,14,1.79892202453586935997e+09,'failed','processing','scheduled',1,2,1.79892202450503158569e+09,1.79892202451074671745e+09,NULL,NULL,'Attempt 1 failed; retrying in 1 s.','ValueError','boom','Traceback
ValueError: boom
',NULL,NULL);
INSERT INTO "stoker_events" VALUES(8,15,1.79892202456737875938e+09,'deleted','enqueued','deleted',0,NULL,1.79892202456336975098e+09,NULL,NULL,'admin','Deleted by admin.',NULL,NULL,NULL,NULL,NULL);
CREATE TABLE stoker_failure_changes (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	job_id INTEGER NOT NULL, 
	run INTEGER, 
	cause TEXT, 
	event_id INTEGER
);
CREATE TABLE stoker_firings (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	schedule_id INTEGER NOT NULL, 
	due_at DOUBLE NOT NULL, 
	outcome TEXT NOT NULL, 
	times INTEGER NOT NULL, 
	job_id INTEGER
);
CREATE TABLE stoker_first_failures (
	digest TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	release TEXT, 
	expires_at DOUBLE, 
	PRIMARY KEY (digest)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_first_failures" VALUES('2445df5216bfcd34',1.79892202449501037598e+09,'v2',1.80669802616587615013e+09);
INSERT INTO "stoker_first_failures" VALUES('278f52ffa3c3b1ca',1.79892202368661403656e+09,'v2',NULL);
INSERT INTO "stoker_first_failures" VALUES('5b629c1898d21f36',1.79892202368661403656e+09,'v2',1.80669802616587615013e+09);
INSERT INTO "stoker_first_failures" VALUES('dd90806d9bf5047b',1.79892202449501037598e+09,'v2',NULL);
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
, waits_for TEXT, expires_at DOUBLE, step TEXT, restarted_after INTEGER, blocked_on TEXT, fair_key TEXT, key_version INTEGER);
INSERT INTO "stoker_jobs" VALUES(1,1.79892198703329801559e+09,4733510400.0,4733510400.0,NULL,NULL,NULL,0,1,0,0,3,0,0,0,0,0,'scheduled','orders','shop.fulfil',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"waits":"sleep"}',NULL,NULL,'sleep:nap',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "stoker_jobs" VALUES(2,1.79892198706417441368e+09,1.79892202115550398827e+09,1.79892202115550398827e+09,NULL,NULL,NULL,0,1,0,0,3,0,0,0,0,0,'awaiting','orders','shop.fulfil',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"waits":"signal"}',NULL,NULL,'signal:approval',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "stoker_jobs" VALUES(3,1.79892198707056236267e+09,1.7989220218757455349e+09,1.7989220218757455349e+09,NULL,NULL,NULL,0,1,0,0,3,0,0,0,0,0,'awaiting','orders','shop.fulfil',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"waits":"fan_out"}',NULL,NULL,'fan_out:labels',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "stoker_jobs" VALUES(4,1.79892202183156728745e+09,1.79892202183156728745e+09,1.79892202183156728745e+09,NULL,NULL,NULL,0,0,0,0,0,0,0,0,0,0,'enqueued','default','shop.label',NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,NULL,'{"parent": 3}',NULL,NULL,NULL,NULL,'{"tenant":"a"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'0000 a',NULL);
INSERT INTO "stoker_jobs" VALUES(5,1.79892202183156728745e+09,1.79892202183156728745e+09,1.79892202183156728745e+09,NULL,NULL,NULL,0,0,0,0,0,0,0,0,0,0,'enqueued','default','shop.label',NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,NULL,'{"parent": 3}',NULL,NULL,NULL,NULL,'{"tenant":"b"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'0000 b',NULL);
INSERT INTO "stoker_jobs" VALUES(6,1798922023.03808,1798922023.03808,1798922023.03808,NULL,NULL,NULL,0,0,0,0,0,0,0,0,0,0,'enqueued','orders','shop.fulfil',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"waits":"signal"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "stoker_jobs" VALUES(7,1.79892202314518022537e+09,1.79892202314518022537e+09,1.79892202314518022537e+09,NULL,NULL,NULL,0,0,0,0,0,0,0,0,0,0,'enqueued','default','shop.label',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"meta": {"plan": "gold"}}',NULL,NULL,NULL,NULL,'{"tenant":"expiring"}',NULL,NULL,NULL,4733510400.0,NULL,NULL,NULL,'4b59 expiring',NULL);
INSERT INTO "stoker_jobs" VALUES(8,1.7989220232089176178e+09,1.7989256232636950016e+09,1.7989256232636950016e+09,NULL,NULL,NULL,0,0,0,0,0,1,1,0,0,0,'scheduled','default','shop.label',NULL,'key','started',NULL,NULL,NULL,NULL,NULL,NULL,'{"debounce_max": 36000.0}',NULL,NULL,NULL,NULL,'{"tenant":"last call"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'b97e last call',NULL);
INSERT INTO "stoker_jobs" VALUES(9,1.79892202334091758728e+09,1.79892202334091758728e+09,1.79892202368661403656e+09,1.79892202359819960594e+09,1.79892202368661403656e+09,2,0,1,1,0,3,0,0,0,0,0,'failed','default','shop.label',NULL,NULL,NULL,NULL,NULL,NULL,'ValueError at shop.py:7 in send',NULL,NULL,NULL,'ValueError','boom','Traceback
ValueError: boom
',NULL,'{"tenant":"failed"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'a445 failed',NULL);
INSERT INTO "stoker_jobs" VALUES(10,1.79892202373079204559e+09,1.79892202373079204559e+09,1.79892202373079204559e+09,NULL,NULL,NULL,0,0,0,0,0,0,0,0,0,0,'enqueued','default','shop.apologise',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"job_id":9}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "stoker_jobs" VALUES(11,1.79892202430444788933e+09,1.79892202430444788933e+09,1.79892202430444788933e+09,NULL,NULL,NULL,0,0,0,0,0,0,0,0,0,0,'enqueued','default','shop.label',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"tenant":"http"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'4a5d http',NULL);
INSERT INTO "stoker_jobs" VALUES(12,1.79892202442347502708e+09,1.79892202442347502708e+09,1.79892202445356798172e+09,1.79892202444146203995e+09,1.79892202445356798172e+09,3,0,1,0,0,3,0,0,0,0,0,'succeeded','default','shop.bill',NULL,NULL,NULL,'1',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"customer_id":1,"month":"2027-01-01"}','"paid"',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1015411108);
INSERT INTO "stoker_jobs" VALUES(13,1.79892202447401881218e+09,1.79892202447401881218e+09,1.79892202449501037598e+09,1798922024.47766,1.79892202449501037598e+09,2,0,1,1,0,3,0,0,0,0,0,'failed','default','shop.bill',NULL,NULL,NULL,'2',NULL,NULL,'ValueError at shop.py:7 in send',NULL,NULL,NULL,'ValueError','boom','Traceback
ValueError: boom
',NULL,'{"customer_id":2,"month":"2027-01-01"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1015411108);
INSERT INTO "stoker_jobs" VALUES(14,1.79892202450503158569e+09,1.79892202553586935997e+09,1.79892202553586935997e+09,NULL,NULL,NULL,0,1,1,0,3,0,0,0,0,0,'scheduled','default','shop.bill',NULL,NULL,NULL,'3',NULL,NULL,'ValueError at shop.py:7 in send',NULL,NULL,NULL,'ValueError','boom','Traceback
ValueError: boom
',NULL,'{"customer_id":3,"month":"2027-01-01"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1015411108);
INSERT INTO "stoker_jobs" VALUES(15,1.79892202456336975098e+09,1.79892202456336975098e+09,1.79892202456737875938e+09,NULL,1.79892202456737875938e+09,NULL,0,0,0,0,0,0,0,0,0,0,'deleted','default','shop.bill',NULL,NULL,NULL,'4',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"customer_id":4,"month":"2027-01-01"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1015411108);
INSERT INTO "stoker_jobs" VALUES(16,1.79892202463971590996e+09,4733510400.0,4733510400.0,NULL,NULL,NULL,0,0,0,0,0,1,1,0,0,0,'scheduled','default','shop.bill',NULL,'five','started','5',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"customer_id":5,"month":"2027-01-01"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1015411108);
INSERT INTO "stoker_jobs" VALUES(17,1.79892202465167570114e+09,1.79892202465167570114e+09,1.79892202465375733376e+09,1.79892202465375733376e+09,NULL,3,0,1,0,0,3,0,0,0,0,0,'processing','default','shop.bill',NULL,NULL,NULL,'6',NULL,NULL,NULL,1.0,2.0,NULL,NULL,NULL,NULL,NULL,'{"customer_id":6,"month":"2027-01-01"}',NULL,'50',NULL,NULL,NULL,NULL,NULL,NULL,1015411108);
INSERT INTO "stoker_jobs" VALUES(18,1.79892202469715261459e+09,1.79892202469715261459e+09,1.79892202469715261459e+09,NULL,NULL,NULL,-5,0,0,0,0,0,0,0,0,0,'enqueued','urgent','shop.bill',NULL,NULL,NULL,'7',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"customer_id":7,"month":"2027-01-01","pin":{"$secret":"4711-x"}}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1015411108);
INSERT INTO "stoker_jobs" VALUES(19,1.7989220247080514431e+09,1.7989220247080514431e+09,1.7989220247080514431e+09,NULL,NULL,NULL,0,0,0,0,0,0,0,0,0,0,'awaiting','default','shop.bill',NULL,NULL,NULL,'8',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"customer_id":8,"month":"2027-01-01"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1015411108);
INSERT INTO "stoker_jobs" VALUES(20,1.79892202473785066605e+09,1.79892202473785066605e+09,1.79892202473785066605e+09,NULL,NULL,NULL,0,0,0,0,0,0,0,0,0,0,'enqueued','default','shop.bill',NULL,NULL,NULL,'9',2,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"$detailed":[{"customer_id":9,"month":"2027-01-01","at":"2120-01-01T09:00:00+09:00"},{"inside":{"at":"Asia/Tokyo"}}]}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1015411108);
CREATE TABLE stoker_limit_waits (
	name TEXT NOT NULL, 
	task TEXT NOT NULL, 
	rank INTEGER NOT NULL, 
	since DOUBLE NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (name, task)
)
 WITHOUT ROWID

;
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
INSERT INTO "stoker_logs" VALUES(17,1,1,1.79892202466409111023e+09,'INFO','shop','Halfway é');
CREATE TABLE stoker_meta (
	database_id TEXT NOT NULL, 
	oldest_admitted INTEGER NOT NULL, 
	PRIMARY KEY (database_id)
);
INSERT INTO "stoker_meta" VALUES('abee8c78-b3ab-408d-9232-27681eea4b40',1);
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
, edit TEXT);
CREATE TABLE stoker_part_jobs (
	id INTEGER NOT NULL, 
	listed_at DOUBLE NOT NULL, 
	part TEXT NOT NULL, 
	state TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "stoker_part_jobs" VALUES(9,1.79892202368661403656e+09,'b7fc1335413a6eec','failed');
INSERT INTO "stoker_part_jobs" VALUES(13,1.79892202449501037598e+09,'f1bc9b09d60f4009','failed');
INSERT INTO "stoker_part_jobs" VALUES(14,1.79892202553586935997e+09,'f1bc9b09d60f4009','scheduled');
CREATE TABLE stoker_parts (
	part TEXT NOT NULL, 
	state TEXT NOT NULL, 
	task TEXT NOT NULL, 
	cause TEXT NOT NULL, 
	jobs BIGINT NOT NULL, 
	PRIMARY KEY (part, state)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_parts" VALUES('f1bc9b09d60f4009','failed','shop.bill','ValueError at shop.py:7 in send',1);
INSERT INTO "stoker_parts" VALUES('b7fc1335413a6eec','failed','shop.label','ValueError at shop.py:7 in send',1);
INSERT INTO "stoker_parts" VALUES('f1bc9b09d60f4009','scheduled','shop.bill','ValueError at shop.py:7 in send',1);
CREATE TABLE stoker_pauses (
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	actor TEXT NOT NULL, reserved_at DOUBLE, 
	PRIMARY KEY (kind, name)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_pauses" VALUES('queue','reports',1.79892202477262043953e+09,'admin',NULL);
INSERT INTO "stoker_pauses" VALUES('task','shop.fulfil',1.79892202095958304405e+09,'Stoker 0.2 (its jobs use features that 0.1.0 lacks)',1.79892202095958304405e+09);
INSERT INTO "stoker_pauses" VALUES('task','shop.label',1.79892200871938276291e+09,'Stoker 0.2 (its jobs use features that 0.1.0 lacks)',1.79892200871938276291e+09);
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
, rule TEXT, fair_key TEXT);
INSERT INTO "stoker_schedules" VALUES(1,'shop','monthly',1,'shop.bill','default',0,'0 0 1 * *','Europe/Berlin',NULL,'skip','once',NULL,1,NULL,1.79892200846281051636e+09,0,NULL,NULL,'0',NULL,'{"customer_id":0,"month":"2027-01-01"}',NULL,NULL);
INSERT INTO "stoker_schedules" VALUES(2,'shop','payday',1,'shop.label','default',0,NULL,'UTC',3153600000.0,'skip','once',NULL,1,1.0e+15,1.79892200846281051636e+09,0,NULL,NULL,NULL,NULL,'{"tenant":"payroll"}','["0 9 15W * *", null]','fbac payroll');
INSERT INTO "stoker_schedules" VALUES(3,'shop','first saturday',0,'shop.label','default',0,'0 22 1-7 * SAT','UTC',NULL,'skip','once',NULL,1,1.0e+15,1.79892202431462812424e+09,0,NULL,NULL,NULL,NULL,'{"tenant":"weekend"}','["0 22 1-7 * SAT", "both"]','94aa weekend');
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
, failing TEXT, revision INTEGER, release TEXT, configured_workers INTEGER, worker_report TEXT, pool_settings TEXT, pool_summary TEXT);
INSERT INTO "stoker_servers" VALUES(1,'vm:4589','shop','["orders"]',10,100,0,0,6.0,12.0,1.79892200846281051636e+09,1.79892202229930710793e+09,1.79892200846281051636e+09,'stop',1.79892202279499197006e+09,0,'[]',2,'v2',10,NULL,'[50, {}, false, true, 11.171222999997553, false]',NULL);
INSERT INTO "stoker_servers" VALUES(2,'web-1:17','shop',NULL,10,100,0,0,600.0,1200.0,1.79892202335029053688e+09,1.79892202335029053688e+09,1.79892202335029053688e+09,NULL,NULL,0,NULL,2,'v2',10,NULL,'[50, {}, false, true, 0.0, false]',NULL);
INSERT INTO "stoker_servers" VALUES(3,'web-1:17','shop',NULL,10,100,0,0,6.0,12.0,1.79892202434930181503e+09,1.79892202434930181503e+09,1.79892202434930181503e+09,NULL,NULL,0,NULL,2,'v2',10,NULL,'[50, {}, false, true, 0.0, false]',NULL);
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
CREATE TABLE stoker_shared_limits (
	name TEXT NOT NULL, 
	server_id INTEGER NOT NULL, 
	definition TEXT NOT NULL, 
	PRIMARY KEY (name, server_id)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_shared_limits" VALUES('printer',2,'{"limit":{"name":"printer","concurrency":2,"rate":{"count":100,"period":1.0,"text":"100/s"}},"tasks":["shop.label"]}');
INSERT INTO "stoker_shared_limits" VALUES('printer',3,'{"limit":{"name":"printer","concurrency":2,"rate":{"count":100,"period":1.0,"text":"100/s"}},"tasks":["shop.label"]}');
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
CREATE TABLE stoker_stat_changes (
	id INTEGER NOT NULL, 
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
	PRIMARY KEY (id)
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
INSERT INTO "stoker_stats" VALUES(10,1798922020,'orders','shop.fulfil',4,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(60,1798921980,'orders','shop.fulfil',4,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(900,1798921800,'orders','shop.fulfil',4,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(3600,1798920000,'orders','shop.fulfil',4,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(0,0,'orders','shop.fulfil',4,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(10,1798922020,'default','shop.label',5,0,1,0.0,0.257282018661499,'[]','[[113,1]]');
INSERT INTO "stoker_stats" VALUES(60,1798921980,'default','shop.label',5,0,1,0.0,0.257282018661499,'[]','[[113,1]]');
INSERT INTO "stoker_stats" VALUES(900,1798921800,'default','shop.label',5,0,1,0.0,0.257282018661499,'[]','[[113,1]]');
INSERT INTO "stoker_stats" VALUES(3600,1798920000,'default','shop.label',5,0,1,0.0,0.257282018661499,'[]','[[113,1]]');
INSERT INTO "stoker_stats" VALUES(0,0,'default','shop.label',5,0,1,0.0,0.257282018661499,'[]','[[113,1]]');
INSERT INTO "stoker_stats" VALUES(10,1798922020,'default','shop.bill',6,2,4,1.0121059417724609375e+00,1.52734327316284179687e+00,'[[78,1],[128,1]]','[[64,1],[69,1],[82,1],[120,3]]');
INSERT INTO "stoker_stats" VALUES(60,1798921980,'default','shop.bill',6,2,4,1.0121059417724609375e+00,1.52734327316284179687e+00,'[[78,1],[128,1]]','[[64,1],[69,1],[82,1],[120,3]]');
INSERT INTO "stoker_stats" VALUES(900,1798921800,'default','shop.bill',6,2,4,1.0121059417724609375e+00,1.52734327316284179687e+00,'[[78,1],[128,1]]','[[64,1],[69,1],[82,1],[120,3]]');
INSERT INTO "stoker_stats" VALUES(3600,1798920000,'default','shop.bill',6,2,4,1.0121059417724609375e+00,1.52734327316284179687e+00,'[[78,1],[128,1]]','[[64,1],[69,1],[82,1],[120,3]]');
INSERT INTO "stoker_stats" VALUES(0,0,'default','shop.bill',6,2,4,1.0121059417724609375e+00,1.52734327316284179687e+00,'[[78,1],[128,1]]','[[64,1],[69,1],[82,1],[120,3]]');
INSERT INTO "stoker_stats" VALUES(10,1798922020,'default','shop.apologise',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(60,1798921980,'default','shop.apologise',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(900,1798921800,'default','shop.apologise',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(3600,1798920000,'default','shop.apologise',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(0,0,'default','shop.apologise',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(10,1798922020,'urgent','shop.bill',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(60,1798921980,'urgent','shop.bill',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(900,1798921800,'urgent','shop.bill',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(3600,1798920000,'urgent','shop.bill',1,0,0,0.0,0.0,'[]','[]');
INSERT INTO "stoker_stats" VALUES(0,0,'urgent','shop.bill',1,0,0,0.0,0.0,'[]','[]');
CREATE TABLE stoker_steps (
	job_id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	name TEXT NOT NULL, 
	status TEXT NOT NULL, 
	position INTEGER, 
	run INTEGER NOT NULL, 
	started_at DOUBLE NOT NULL, 
	finished_at DOUBLE, 
	until DOUBLE, 
	batch_id INTEGER, 
	actor TEXT, 
	value TEXT, 
	PRIMARY KEY (job_id, "key")
);
INSERT INTO "stoker_steps" VALUES(1,'step:pay','pay','done',1,1,1.79892202103912234306e+09,1.79892202103954362869e+09,NULL,NULL,NULL,'"2027-01-02"');
INSERT INTO "stoker_steps" VALUES(2,'step:pay','pay','done',1,1,1.79892202114188289642e+09,1.7989220211419801712e+09,NULL,NULL,NULL,'"2027-01-02"');
INSERT INTO "stoker_steps" VALUES(1,'sleep:nap','nap','done',2,1,1.79892202109343671799e+09,NULL,4733510400.0,NULL,NULL,NULL);
INSERT INTO "stoker_steps" VALUES(2,'signal:approval','approval','waiting',2,1,1.79892202115550398827e+09,NULL,4.95252202115550422668e+09,NULL,NULL,NULL);
INSERT INTO "stoker_steps" VALUES(3,'step:pay','pay','done',1,1,1.79892202173085093498e+09,1.7989220217309486866e+09,NULL,NULL,NULL,'"2027-01-02"');
INSERT INTO "stoker_steps" VALUES(3,'fan_out:labels','labels','waiting',2,1,1.79892202174937033653e+09,NULL,NULL,1,NULL,NULL);
INSERT INTO "stoker_steps" VALUES(6,'signal:approval','approval','early',NULL,0,1.79892202304450893402e+09,1.79892202304450893402e+09,NULL,NULL,'admin','"early"');
CREATE TABLE stoker_task_owners (
	task TEXT NOT NULL, 
	app TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	jobs BIGINT NOT NULL, 
	PRIMARY KEY (task)
)
 WITHOUT ROWID

;
CREATE TABLE stoker_tasks (
	name TEXT NOT NULL, 
	app TEXT NOT NULL, 
	declared_at DOUBLE NOT NULL, 
	spec TEXT NOT NULL, 
	parameters TEXT NOT NULL, 
	defaults TEXT NOT NULL, 
	recent_times TEXT, on_failure TEXT, retention DOUBLE, failed_retention DOUBLE, 
	PRIMARY KEY (name)
);
INSERT INTO "stoker_tasks" VALUES('shop.bill','shop',1.79892202434930181503e+09,'{"name":"shop.bill","queue":"default","priority":0,"is_async":false,"retries":10,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":1,"rate":null,"limit_key":"{customer_id}","threaded":false,"fair_key":null,"on_failure":null,"retention":null,"failed_retention":null,"limits":[]}','{"required": ["customer_id", "month"], "additionalProperties": false, "properties": {"customer_id": {"title": "Customer Id", "type": "integer"}, "month": {"format": "date", "title": "Month", "type": "string", "x-pydantic": {"type": "date"}}, "pin": {"anyOf": [{"format": "password", "type": "string", "writeOnly": true}, {"type": "null"}], "title": "Pin"}, "at": {"anyOf": [{"format": "date-time", "type": "string", "x-pydantic": {"microseconds_precision": "truncate", "type": "datetime"}}, {"type": "null"}], "title": "At", "default": null}}, "title": "Arguments", "type": "object"}','{}','[[78,1],[128,1]]',NULL,NULL,NULL);
INSERT INTO "stoker_tasks" VALUES('shop.apologise','shop',1.79892202434930181503e+09,'{"name":"shop.apologise","queue":"default","priority":0,"is_async":false,"retries":10,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null,"threaded":false,"fair_key":null,"on_failure":null,"retention":null,"failed_retention":null,"limits":[]}','{"required": ["job_id"], "additionalProperties": false, "properties": {"job_id": {"title": "Job Id", "type": "integer"}}, "title": "Arguments", "type": "object"}','{}',NULL,NULL,NULL,NULL);
INSERT INTO "stoker_tasks" VALUES('shop.label','shop',1.79892202434930181503e+09,'{"name":"shop.label","queue":"default","priority":0,"is_async":false,"retries":10,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null,"threaded":false,"fair_key":"{tenant}","on_failure":"shop.apologise","retention":3153600000.0,"failed_retention":null,"limits":[{"name":"printer","concurrency":2,"rate":{"count":100,"period":1.0,"text":"100/s"}}]}','{"required": ["tenant"], "additionalProperties": false, "properties": {"tenant": {"title": "Tenant", "type": "string"}}, "title": "Arguments", "type": "object"}','{}',NULL,'shop.apologise',3153600000.0,NULL);
INSERT INTO "stoker_tasks" VALUES('shop.fulfil','shop',1.79892202434930181503e+09,'{"name":"shop.fulfil","queue":"orders","priority":0,"is_async":false,"retries":0,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null,"threaded":false,"fair_key":null,"on_failure":null,"retention":null,"failed_retention":null,"limits":[]}','{"required": ["waits"], "additionalProperties": false, "properties": {"waits": {"title": "Waits", "type": "string"}}, "title": "Arguments", "type": "object"}','{}',NULL,NULL,NULL,NULL);
INSERT INTO "stoker_tasks" VALUES('shop.emails.send','shop',1.79892202434930181503e+09,'{"name":"shop.emails.send","queue":"default","priority":0,"is_async":false,"retries":10,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null,"threaded":false,"fair_key":null,"on_failure":null,"retention":null,"failed_retention":null,"limits":[]}','{"required": [], "additionalProperties": true, "properties": {}, "title": "Arguments", "type": "object"}','{}',NULL,NULL,NULL,NULL);
INSERT INTO "stoker_tasks" VALUES('shop.report','shop',1.79892202434930181503e+09,'{"name":"shop.report","queue":"reports","priority":0,"is_async":false,"retries":3,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null,"threaded":false,"fair_key":null,"on_failure":null,"retention":null,"failed_retention":null,"limits":[]}','{"required": ["customer_id"], "additionalProperties": false, "properties": {"customer_id": {"title": "Customer Id", "type": "integer"}, "month": {"anyOf": [{"format": "date", "type": "string", "x-pydantic": {"type": "date"}}, {"type": "null"}], "title": "Month", "default": null}}, "title": "Arguments", "type": "object"}','{}',NULL,NULL,NULL,NULL);
CREATE TABLE stoker_token_jobs (
	job_id INTEGER NOT NULL, 
	token TEXT NOT NULL, 
	PRIMARY KEY (job_id, token)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_token_jobs" VALUES(11,'decdd39cbef809110d780194');
CREATE TABLE stoker_tokens (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	digest TEXT NOT NULL, 
	PRIMARY KEY (name)
)
 WITHOUT ROWID

;
INSERT INTO "stoker_tokens" VALUES('checkout','enqueuer',1.79892202382843494415e+09,'enqueuer decdd39cbef809110d7801948b827b70b7c3cd27078fbf1d80bddfe615fab098');
CREATE TABLE stoker_turns (
	queue TEXT NOT NULL, 
	task TEXT NOT NULL, 
	handling INTEGER NOT NULL, 
	last_keys TEXT NOT NULL, 
	PRIMARY KEY (queue, task, handling)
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
INSERT INTO "stoker_users" VALUES('admin','operator',1.79892202605349421501e+09,'$argon2id$v=19$m=65536,t=3,p=4$ABgHtCU37ynuHtEPcm6Jkw$/UdWHbh+9YetjVUAxrIH2q3dc7u7cFQ3Eey+L+3aVwY');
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
CREATE INDEX stoker_audit_jobs_job ON stoker_audit_jobs (job_id, audit_id);
CREATE INDEX stoker_steps_timeouts ON stoker_steps (until, job_id) WHERE status = 'waiting' AND until IS NOT NULL;
CREATE INDEX stoker_failure_changes_job ON stoker_failure_changes (job_id);
CREATE INDEX stoker_parts_size ON stoker_parts (state, task, cause, jobs, part);
CREATE INDEX stoker_part_jobs_listed ON stoker_part_jobs (part, state, listed_at, id);
CREATE INDEX stoker_first_failures_expiry ON stoker_first_failures (expires_at);
CREATE TRIGGER stoker_failure_update AFTER UPDATE OF state, listed_at ON stoker_jobs WHEN old.cause IS NOT NULL AND old.state IN ('failed', 'scheduled') OR new.cause IS NOT NULL AND new.state IN ('failed', 'scheduled', 'deleted') BEGIN INSERT INTO stoker_failure_changes (job_id, run, cause) VALUES (new.id, CASE WHEN old.state = 'processing' THEN new.run END, CASE WHEN old.state = 'processing' THEN new.cause END); END;
CREATE TRIGGER stoker_failure_delete AFTER DELETE ON stoker_jobs WHEN old.cause IS NOT NULL AND old.state IN ('failed', 'scheduled') BEGIN INSERT INTO stoker_failure_changes (job_id, run, cause) VALUES (old.id, CAST(NULL AS integer), CAST(NULL AS text)); END;
CREATE INDEX stoker_audit_actor ON stoker_audit (actor, at, id);
CREATE INDEX stoker_audit_action ON stoker_audit (action, at, id);
CREATE INDEX stoker_audit_unlisted ON stoker_audit (at, id) WHERE listed IS NULL;
CREATE INDEX stoker_jobs_expiring ON stoker_jobs (expires_at, id) WHERE expires_at IS NOT NULL AND finished_at IS NULL AND server_id IS NULL;
CREATE INDEX stoker_batches_plain ON stoker_batches (id) WHERE job_id IS NULL;
CREATE INDEX stoker_batches_awaited ON stoker_batches (id) WHERE awaited AND finished_at IS NOT NULL;
CREATE INDEX stoker_jobs_fair ON stoker_jobs (queue, task, handling, rank, fair_key, due_at, id) WHERE fair_key IS NOT NULL AND state || '' = 'enqueued';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('stoker_failure_changes',3);
INSERT INTO "sqlite_sequence" VALUES('stoker_jobs',20);
INSERT INTO "sqlite_sequence" VALUES('stoker_schedules',3);
INSERT INTO "sqlite_sequence" VALUES('stoker_servers',3);
INSERT INTO "sqlite_sequence" VALUES('stoker_events',8);
INSERT INTO "sqlite_sequence" VALUES('stoker_batches',2);
INSERT INTO "sqlite_sequence" VALUES('stoker_audit',10);
INSERT INTO "sqlite_sequence" VALUES('stoker_dependencies',3);
COMMIT;
