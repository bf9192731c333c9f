SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.stoker_count_delete() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN 
        INSERT INTO stoker_count_changes (batch_id, state, queue, task, cause, jobs, arrivals)
        SELECT scope.* FROM (
            SELECT batch_id, state, queue, task, cause, sum(jobs) AS jobs
            FROM (SELECT batch_id, state, queue, task, CASE WHEN old_rows.state IN ('failed', 'scheduled') THEN coalesce(old_rows.cause, '') ELSE '' END AS cause, -1 AS jobs FROM old_rows) each_row
            GROUP BY 1, 2, 3, 4, 5 HAVING sum(jobs) <> 0
        ) changed, LATERAL (VALUES
            (0, state, queue, task, cause, jobs,
             CASE WHEN state = 'enqueued' AND jobs > 0 AND false THEN jobs ELSE 0 END),
            (batch_id, state, '', '', '', jobs, 0)
        ) scope (batch_id) WHERE scope.batch_id IS NOT NULL;
     RETURN NULL; END $$;
CREATE FUNCTION public.stoker_count_insert() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN 
    INSERT INTO stoker_count_changes (batch_id, state, queue, task, cause, jobs, arrivals)
    SELECT 0, state, queue, task, '', 1, 1 FROM new_rows
    WHERE state = 'enqueued' AND batch_id IS NULL AND NOT EXISTS (SELECT FROM new_rows OFFSET 1);
    IF FOUND THEN RETURN NULL; END IF;
        INSERT INTO stoker_count_changes (batch_id, state, queue, task, cause, jobs, arrivals)
        SELECT scope.* FROM (
            SELECT batch_id, state, queue, task, cause, sum(jobs) AS jobs
            FROM (SELECT batch_id, state, queue, task, CASE WHEN new_rows.state IN ('failed', 'scheduled') THEN coalesce(new_rows.cause, '') ELSE '' END AS cause, 1 AS jobs FROM new_rows) each_row
            GROUP BY 1, 2, 3, 4, 5 HAVING sum(jobs) <> 0
        ) changed, LATERAL (VALUES
            (0, state, queue, task, cause, jobs,
             CASE WHEN state = 'enqueued' AND jobs > 0 AND true THEN jobs ELSE 0 END),
            (batch_id, state, '', '', '', jobs, 0)
        ) scope (batch_id) WHERE scope.batch_id IS NOT NULL;
     RETURN NULL; END $$;
CREATE FUNCTION public.stoker_count_update() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN 
        INSERT INTO stoker_count_changes (batch_id, state, queue, task, cause, jobs, arrivals)
        SELECT scope.* FROM (
            SELECT batch_id, state, queue, task, cause, sum(jobs) AS jobs
            FROM (SELECT batch_id, state, queue, task, CASE WHEN old_rows.state IN ('failed', 'scheduled') THEN coalesce(old_rows.cause, '') ELSE '' END AS cause, -1 AS jobs FROM old_rows UNION ALL SELECT batch_id, state, queue, task, CASE WHEN new_rows.state IN ('failed', 'scheduled') THEN coalesce(new_rows.cause, '') ELSE '' END AS cause, 1 AS jobs FROM new_rows) each_row
            GROUP BY 1, 2, 3, 4, 5 HAVING sum(jobs) <> 0
        ) changed, LATERAL (VALUES
            (0, state, queue, task, cause, jobs,
             CASE WHEN state = 'enqueued' AND jobs > 0 AND NOT EXISTS (SELECT FROM old_rows WHERE state = 'processing') THEN jobs ELSE 0 END),
            (batch_id, state, '', '', '', jobs, 0)
        ) scope (batch_id) WHERE scope.batch_id IS NOT NULL;
     RETURN NULL; END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.stoker_alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.stoker_alert_channels (
    digest text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    created_at double precision NOT NULL,
    told bigint DEFAULT 0 NOT NULL,
    next_at double precision DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    delivered_at double precision,
    error text
);
CREATE TABLE public.stoker_alert_events (
    id bigint NOT NULL,
    at double precision NOT NULL,
    alert_id bigint NOT NULL,
    clears boolean NOT NULL
);
CREATE SEQUENCE public.stoker_alert_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_alert_events_id_seq OWNED BY public.stoker_alert_events.id;
CREATE TABLE public.stoker_alert_settings (
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE TABLE public.stoker_alerts (
    id bigint NOT NULL,
    opened_at double precision NOT NULL,
    cleared_at double precision,
    key text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    subject text NOT NULL,
    sentence text NOT NULL,
    remedy text NOT NULL,
    path text NOT NULL,
    jobs bigint NOT NULL
);
CREATE SEQUENCE public.stoker_alerts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_alerts_id_seq OWNED BY public.stoker_alerts.id;
CREATE TABLE public.stoker_audit (
    id bigint NOT NULL,
    at double precision NOT NULL,
    actor text NOT NULL,
    via text NOT NULL,
    action text NOT NULL,
    target text NOT NULL,
    changed integer NOT NULL,
    skipped integer NOT NULL
);
CREATE SEQUENCE public.stoker_audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_audit_id_seq OWNED BY public.stoker_audit.id;
CREATE TABLE public.stoker_batches (
    id bigint NOT NULL,
    name text NOT NULL,
    size integer NOT NULL,
    created_at double precision NOT NULL,
    finished_at double precision,
    outcome text NOT NULL
);
CREATE SEQUENCE public.stoker_batches_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_batches_id_seq OWNED BY public.stoker_batches.id;
CREATE TABLE public.stoker_count_changes (
    batch_id bigint NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    task text NOT NULL COLLATE pg_catalog."C",
    cause text NOT NULL COLLATE pg_catalog."C",
    jobs bigint NOT NULL,
    arrivals bigint NOT NULL
);
CREATE TABLE public.stoker_counts (
    batch_id bigint NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    task text NOT NULL COLLATE pg_catalog."C",
    cause text NOT NULL COLLATE pg_catalog."C",
    jobs bigint NOT NULL,
    arrivals bigint NOT NULL
);
CREATE TABLE public.stoker_declarations (
    server_id bigint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.stoker_dependencies (
    id bigint NOT NULL,
    child_id bigint NOT NULL,
    parent_id bigint,
    parent_batch_id bigint,
    condition text NOT NULL,
    outcome text NOT NULL COLLATE pg_catalog."C",
    stale boolean NOT NULL
);
CREATE SEQUENCE public.stoker_dependencies_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_dependencies_id_seq OWNED BY public.stoker_dependencies.id;
CREATE TABLE public.stoker_events (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    at double precision NOT NULL,
    kind text NOT NULL,
    from_state text,
    state text,
    run integer NOT NULL,
    server_id bigint,
    due_at double precision,
    started_at double precision,
    finished_at double precision,
    actor text,
    message text NOT NULL,
    error_type text,
    error_message text,
    error_traceback text
);
CREATE SEQUENCE public.stoker_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_events_id_seq OWNED BY public.stoker_events.id;
CREATE TABLE public.stoker_firings (
    id bigint NOT NULL,
    schedule_id bigint NOT NULL,
    due_at double precision NOT NULL,
    outcome text NOT NULL,
    times integer NOT NULL,
    job_id bigint
);
CREATE SEQUENCE public.stoker_firings_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_firings_id_seq OWNED BY public.stoker_firings.id;
CREATE TABLE public.stoker_jobs (
    id bigint NOT NULL,
    created_at double precision NOT NULL,
    due_at double precision NOT NULL,
    listed_at double precision NOT NULL,
    started_at double precision,
    finished_at double precision,
    server_id bigint,
    rank integer DEFAULT 0 NOT NULL,
    run integer DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    losses integer DEFAULT 0 NOT NULL,
    rescues integer DEFAULT 0 NOT NULL,
    handling smallint DEFAULT 0 NOT NULL,
    holds_key boolean DEFAULT false NOT NULL,
    watched boolean DEFAULT false NOT NULL,
    stranded boolean DEFAULT false NOT NULL,
    unneeded boolean DEFAULT false NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    task text NOT NULL COLLATE pg_catalog."C",
    stop_request text,
    unique_key text COLLATE pg_catalog."C",
    unique_until text,
    limit_key text COLLATE pg_catalog."C",
    batch_id bigint,
    schedule_id bigint,
    cause text COLLATE pg_catalog."C",
    progress_done double precision,
    progress_total double precision,
    options text,
    error_type text,
    error_message text,
    error_traceback text,
    preview text,
    args text NOT NULL,
    result text,
    checkpoint text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000');
CREATE SEQUENCE public.stoker_jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_jobs_id_seq OWNED BY public.stoker_jobs.id;
CREATE TABLE public.stoker_logs (
    job_id bigint NOT NULL,
    run integer NOT NULL,
    number bigint NOT NULL,
    at double precision NOT NULL,
    level text NOT NULL,
    logger text NOT NULL,
    message text NOT NULL
);
CREATE TABLE public.stoker_meta (
    database_id text NOT NULL COLLATE pg_catalog."C",
    oldest_admitted integer NOT NULL
);
CREATE TABLE public.stoker_operation_steps (
    operation_id bigint NOT NULL,
    "position" integer NOT NULL,
    targets text NOT NULL
);
CREATE TABLE public.stoker_operations (
    id bigint NOT NULL,
    action text NOT NULL,
    description text NOT NULL,
    actor text NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    confirmed_at double precision,
    spread double precision DEFAULT 0 NOT NULL,
    total integer DEFAULT 0 NOT NULL,
    changed integer DEFAULT 0 NOT NULL,
    skipped integer DEFAULT 0 NOT NULL,
    audit_id bigint
);
CREATE SEQUENCE public.stoker_operations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_operations_id_seq OWNED BY public.stoker_operations.id;
CREATE TABLE public.stoker_pauses (
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    at double precision NOT NULL,
    actor text NOT NULL
);
CREATE TABLE public.stoker_permits (
    task text NOT NULL COLLATE pg_catalog."C",
    limit_key text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    expires_at double precision NOT NULL,
    used integer NOT NULL,
    last_taken_at double precision NOT NULL
);
CREATE TABLE public.stoker_schedules (
    id bigint NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    in_code boolean NOT NULL,
    task text NOT NULL,
    queue text NOT NULL,
    priority integer NOT NULL,
    cron text,
    timezone text NOT NULL,
    every double precision,
    overlap text NOT NULL,
    missed text NOT NULL,
    next_at double precision,
    paused boolean DEFAULT false NOT NULL,
    retired_at double precision,
    created_at double precision NOT NULL,
    skips_in_a_row integer DEFAULT 0 NOT NULL,
    last_fired_at double precision,
    last_job_id bigint,
    limit_key text,
    options text,
    args text NOT NULL
);
CREATE SEQUENCE public.stoker_schedules_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_schedules_id_seq OWNED BY public.stoker_schedules.id;
CREATE TABLE public.stoker_servers (
    id bigint NOT NULL,
    name text NOT NULL,
    app text NOT NULL,
    queues text,
    workers integer NOT NULL,
    async_jobs integer NOT NULL,
    busy_workers integer DEFAULT 0 NOT NULL,
    busy_async integer DEFAULT 0 NOT NULL,
    aborted_after double precision NOT NULL,
    server_timeout double precision NOT NULL,
    started_at double precision NOT NULL,
    heartbeat_at double precision NOT NULL,
    steady_since double precision NOT NULL,
    command text,
    ended_at double precision,
    declared_dead boolean DEFAULT false NOT NULL
);
CREATE SEQUENCE public.stoker_servers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_servers_id_seq OWNED BY public.stoker_servers.id;
CREATE TABLE public.stoker_sessions (
    digest text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    name text NOT NULL,
    basis text NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.stoker_sign_in_attempts (
    digest text NOT NULL COLLATE pg_catalog."C",
    attempts integer NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.stoker_stacks (
    job_id bigint NOT NULL,
    run integer NOT NULL,
    requested_at double precision NOT NULL,
    taken_at double precision,
    stack text
);
CREATE TABLE public.stoker_stats (
    resolution integer NOT NULL,
    bucket bigint NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    task text NOT NULL COLLATE pg_catalog."C",
    arrived bigint NOT NULL,
    succeeded bigint NOT NULL,
    failed bigint NOT NULL,
    run_seconds double precision NOT NULL,
    wait_seconds double precision NOT NULL,
    run_times text NOT NULL,
    wait_times text NOT NULL
);
CREATE TABLE public.stoker_tasks (
    name text NOT NULL COLLATE pg_catalog."C",
    app text NOT NULL,
    declared_at double precision NOT NULL,
    spec text NOT NULL,
    parameters text NOT NULL,
    defaults text NOT NULL,
    recent_times text
);
CREATE TABLE public.stoker_tokens (
    name text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL,
    created_at double precision NOT NULL,
    digest text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.stoker_users (
    name text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL,
    created_at double precision NOT NULL,
    password_hash text NOT NULL
);
ALTER TABLE ONLY public.stoker_alert_events ALTER COLUMN id SET DEFAULT nextval('public.stoker_alert_events_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_alerts ALTER COLUMN id SET DEFAULT nextval('public.stoker_alerts_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_audit ALTER COLUMN id SET DEFAULT nextval('public.stoker_audit_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_batches ALTER COLUMN id SET DEFAULT nextval('public.stoker_batches_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_dependencies ALTER COLUMN id SET DEFAULT nextval('public.stoker_dependencies_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_events ALTER COLUMN id SET DEFAULT nextval('public.stoker_events_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_firings ALTER COLUMN id SET DEFAULT nextval('public.stoker_firings_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_jobs ALTER COLUMN id SET DEFAULT nextval('public.stoker_jobs_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_operations ALTER COLUMN id SET DEFAULT nextval('public.stoker_operations_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_schedules ALTER COLUMN id SET DEFAULT nextval('public.stoker_schedules_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_servers ALTER COLUMN id SET DEFAULT nextval('public.stoker_servers_id_seq'::regclass);
INSERT INTO public.stoker_alembic_version VALUES ('0001');
INSERT INTO public.stoker_audit VALUES (1, 1798792740.205243, 'admin', 'cli', 'delete', 'job 4', 1, 0);
INSERT INTO public.stoker_audit VALUES (2, 1798792740.258409, 'admin', 'cli', 'pause', 'schedule monthly', 1, 0);
INSERT INTO public.stoker_audit VALUES (3, 1798792740.266092, 'admin', 'cli', 'pause', 'queue reports', 1, 0);
INSERT INTO public.stoker_audit VALUES (4, 1798792740.410182, 'admin', 'cli', 'add user', 'admin (operator)', 1, 0);
INSERT INTO public.stoker_batches VALUES (1, 'January', 1, 1798792740.255491, NULL, 'unfinished');
INSERT INTO public.stoker_counts VALUES (1, 'enqueued', '', '', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'failed', 'default', 'shop.bill', 'ValueError at shop.py:7 in send', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'scheduled', 'default', 'shop.bill', 'ValueError at shop.py:7 in send', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'deleted', 'default', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'succeeded', 'default', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'scheduled', 'default', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'processing', 'default', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'awaiting', 'default', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'enqueued', 'default', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'enqueued', 'urgent', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_declarations VALUES (1, 'task', 'shop.bill');
INSERT INTO public.stoker_declarations VALUES (1, 'task', 'shop.emails.send');
INSERT INTO public.stoker_declarations VALUES (1, 'task', 'shop.report');
INSERT INTO public.stoker_declarations VALUES (1, 'schedule', 'monthly');
INSERT INTO public.stoker_declarations VALUES (2, 'task', 'shop.bill');
INSERT INTO public.stoker_declarations VALUES (2, 'task', 'shop.emails.send');
INSERT INTO public.stoker_declarations VALUES (2, 'task', 'shop.report');
INSERT INTO public.stoker_declarations VALUES (2, 'schedule', 'monthly');
INSERT INTO public.stoker_dependencies VALUES (1, 8, 1, NULL, 'succeeded', 'unfinished', true);
INSERT INTO public.stoker_dependencies VALUES (2, 8, 7, NULL, 'succeeded', 'unfinished', true);
INSERT INTO public.stoker_events VALUES (1, 2, 1798792740.180805, 'failed', 'processing', 'failed', 1, 2, 1798792740.162474, 1798792740.176206, NULL, NULL, 'Attempt 1 failed; it will not be retried.', 'ValueError', 'boom', 'Traceback
ValueError: boom
');
INSERT INTO public.stoker_events VALUES (2, 3, 1798792740.197395, 'failed', 'processing', 'scheduled', 1, 2, 1798792740.192522, 1798792740.193175, NULL, NULL, 'Attempt 1 failed; retrying in 1 s.', 'ValueError', 'boom', 'Traceback
ValueError: boom
');
INSERT INTO public.stoker_events VALUES (3, 4, 1798792740.205243, 'deleted', 'enqueued', 'deleted', 0, NULL, 1798792740.204533, NULL, NULL, 'admin', 'Deleted by admin.', NULL, NULL, NULL);
INSERT INTO public.stoker_jobs VALUES (1, 1798792740.144571, 1798792740.144571, 1798792740.158463, 1798792740.147573, 1798792740.158463, 1, 0, 1, 0, 0, 3, 0, false, false, false, false, 'succeeded', 'default', 'shop.bill', NULL, NULL, NULL, '1', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"customer_id":1,"month":"2027-01-01"}', '"paid"', NULL);
INSERT INTO public.stoker_jobs VALUES (2, 1798792740.162474, 1798792740.162474, 1798792740.180805, 1798792740.176206, 1798792740.180805, 2, 0, 1, 1, 0, 3, 0, false, false, false, false, 'failed', 'default', 'shop.bill', NULL, NULL, NULL, '2', NULL, NULL, 'ValueError at shop.py:7 in send', NULL, NULL, NULL, 'ValueError', 'boom', 'Traceback
ValueError: boom
', NULL, '{"customer_id":2,"month":"2027-01-01"}', NULL, NULL);
INSERT INTO public.stoker_jobs VALUES (3, 1798792740.192522, 1798792741.197395, 1798792741.197395, NULL, NULL, NULL, 0, 1, 1, 0, 3, 0, false, false, false, false, 'scheduled', 'default', 'shop.bill', NULL, NULL, NULL, '3', NULL, NULL, 'ValueError at shop.py:7 in send', NULL, NULL, NULL, 'ValueError', 'boom', 'Traceback
ValueError: boom
', NULL, '{"customer_id":3,"month":"2027-01-01"}', NULL, NULL);
INSERT INTO public.stoker_jobs VALUES (4, 1798792740.204533, 1798792740.204533, 1798792740.205243, NULL, 1798792740.205243, NULL, 0, 0, 0, 0, 0, 0, false, false, false, false, 'deleted', 'default', 'shop.bill', NULL, NULL, NULL, '4', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"customer_id":4,"month":"2027-01-01"}', NULL, NULL);
INSERT INTO public.stoker_jobs VALUES (5, 1798792740.220477, 4733510400, 4733510400, NULL, NULL, NULL, 0, 0, 0, 0, 0, 1, true, false, false, false, 'scheduled', 'default', 'shop.bill', NULL, 'five', 'started', '5', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"customer_id":5,"month":"2027-01-01"}', NULL, NULL);
INSERT INTO public.stoker_jobs VALUES (6, 1798792740.22237, 1798792740.22237, 1798792740.222958, 1798792740.222958, NULL, 1, 0, 1, 0, 0, 3, 0, false, false, false, false, 'processing', 'default', 'shop.bill', NULL, NULL, NULL, '6', NULL, NULL, NULL, 1, 2, NULL, NULL, NULL, NULL, NULL, '{"customer_id":6,"month":"2027-01-01"}', NULL, '50');
INSERT INTO public.stoker_jobs VALUES (7, 1798792740.237855, 1798792740.237855, 1798792740.237855, NULL, NULL, NULL, -5, 0, 0, 0, 0, 0, false, false, false, false, 'enqueued', 'urgent', 'shop.bill', NULL, NULL, NULL, '7', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"customer_id":7,"month":"2027-01-01","pin":{"$secret":"4711-x"}}', NULL, NULL);
INSERT INTO public.stoker_jobs VALUES (8, 1798792740.24302, 1798792740.24302, 1798792740.24302, NULL, NULL, NULL, 0, 0, 0, 0, 0, 0, false, false, false, false, 'awaiting', 'default', 'shop.bill', NULL, NULL, NULL, '8', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"customer_id":8,"month":"2027-01-01"}', NULL, NULL);
INSERT INTO public.stoker_jobs VALUES (9, 1798792740.256927, 1798792740.256927, 1798792740.256927, NULL, NULL, NULL, 0, 0, 0, 0, 0, 0, false, false, false, false, 'enqueued', 'default', 'shop.bill', NULL, NULL, NULL, '9', 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"$detailed":[{"customer_id":9,"month":"2027-01-01","at":"2120-01-01T09:00:00+09:00"},{"inside":{"at":"Asia/Tokyo"}}]}', NULL, NULL);
INSERT INTO public.stoker_logs VALUES (6, 1, 1, 1798792740.229046, 'INFO', 'shop', 'Halfway é');
INSERT INTO public.stoker_meta VALUES ('62789e2c-75aa-47f1-92af-09dbad91475c', 1);
INSERT INTO public.stoker_pauses VALUES ('queue', 'reports', 1798792740.266092, 'admin');
INSERT INTO public.stoker_schedules VALUES (1, 'shop', 'monthly', true, 'shop.bill', 'default', 0, '0 0 1 * *', 'Europe/Berlin', NULL, 'skip', 'once', NULL, true, NULL, 1798792740.115201, 0, NULL, NULL, '0', NULL, '{"customer_id":0,"month":"2027-01-01"}');
INSERT INTO public.stoker_servers VALUES (1, 'web-1:17', 'shop', NULL, 10, 100, 0, 0, 6, 12, 1798792740.115201, 1798792740.115201, 1798792740.115201, NULL, NULL, false);
INSERT INTO public.stoker_servers VALUES (2, 'web-1:17', 'shop', NULL, 10, 100, 0, 0, 600, 1200, 1798792740.165474, 1798792740.165474, 1798792740.165474, NULL, NULL, false);
INSERT INTO public.stoker_stats VALUES (10, 1798792740, 'default', 'shop.bill', 6, 1, 2, 1, 1.5, '[[128,1]]', '[[120,3]]');
INSERT INTO public.stoker_stats VALUES (10, 1798792740, 'urgent', 'shop.bill', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (60, 1798792740, 'default', 'shop.bill', 6, 1, 2, 1, 1.5, '[[128,1]]', '[[120,3]]');
INSERT INTO public.stoker_stats VALUES (60, 1798792740, 'urgent', 'shop.bill', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (900, 1798792200, 'default', 'shop.bill', 6, 1, 2, 1, 1.5, '[[128,1]]', '[[120,3]]');
INSERT INTO public.stoker_stats VALUES (900, 1798792200, 'urgent', 'shop.bill', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (3600, 1798790400, 'default', 'shop.bill', 6, 1, 2, 1, 1.5, '[[128,1]]', '[[120,3]]');
INSERT INTO public.stoker_stats VALUES (3600, 1798790400, 'urgent', 'shop.bill', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (0, 0, 'default', 'shop.bill', 6, 1, 2, 1, 1.5, '[[128,1]]', '[[120,3]]');
INSERT INTO public.stoker_stats VALUES (0, 0, 'urgent', 'shop.bill', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_tasks VALUES ('shop.emails.send', 'shop', 1798792740.165474, '{"name":"shop.emails.send","queue":"default","priority":0,"is_async":false,"retries":10,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null}', '{"required": [], "additionalProperties": true, "properties": {}, "title": "Arguments", "type": "object"}', '{}', NULL);
INSERT INTO public.stoker_tasks VALUES ('shop.report', 'shop', 1798792740.165474, '{"name":"shop.report","queue":"reports","priority":0,"is_async":false,"retries":3,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null}', '{"required": ["customer_id"], "additionalProperties": false, "properties": {"customer_id": {"title": "Customer Id", "type": "integer"}, "month": {"anyOf": [{"format": "date", "type": "string", "x-pydantic": {"type": "date"}}, {"type": "null"}], "title": "Month", "default": null}}, "title": "Arguments", "type": "object"}', '{}', NULL);
INSERT INTO public.stoker_tasks VALUES ('shop.bill', 'shop', 1798792740.165474, '{"name":"shop.bill","queue":"default","priority":0,"is_async":false,"retries":10,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":1,"rate":null,"limit_key":"{customer_id}"}', '{"required": ["customer_id", "month"], "additionalProperties": false, "properties": {"customer_id": {"title": "Customer Id", "type": "integer"}, "month": {"format": "date", "title": "Month", "type": "string", "x-pydantic": {"type": "date"}}, "pin": {"anyOf": [{"format": "password", "type": "string", "writeOnly": true}, {"type": "null"}], "title": "Pin"}, "at": {"anyOf": [{"format": "date-time", "type": "string", "x-pydantic": {"microseconds_precision": "truncate", "type": "datetime"}}, {"type": "null"}], "title": "At", "default": null}}, "title": "Arguments", "type": "object"}', '{}', '[[128,1]]');
INSERT INTO public.stoker_users VALUES ('admin', 'operator', 1798792740.410182, '$argon2id$v=19$m=65536,t=3,p=4$IuugoCh70bPBxrqQAq8ytA$n2bcmaShd3CFU2/a3aB611zLP1nk+oSgodDckvWjNd8');
SELECT pg_catalog.setval('public.stoker_alert_events_id_seq', 1, false);
SELECT pg_catalog.setval('public.stoker_alerts_id_seq', 1, false);
SELECT pg_catalog.setval('public.stoker_audit_id_seq', 4, true);
SELECT pg_catalog.setval('public.stoker_batches_id_seq', 1, true);
SELECT pg_catalog.setval('public.stoker_dependencies_id_seq', 2, true);
SELECT pg_catalog.setval('public.stoker_events_id_seq', 3, true);
SELECT pg_catalog.setval('public.stoker_firings_id_seq', 1, false);
SELECT pg_catalog.setval('public.stoker_jobs_id_seq', 9, true);
SELECT pg_catalog.setval('public.stoker_operations_id_seq', 1, false);
SELECT pg_catalog.setval('public.stoker_schedules_id_seq', 1, true);
SELECT pg_catalog.setval('public.stoker_servers_id_seq', 2, true);
ALTER TABLE ONLY public.stoker_alembic_version
    ADD CONSTRAINT stoker_alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.stoker_alert_channels
    ADD CONSTRAINT stoker_alert_channels_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.stoker_alert_events
    ADD CONSTRAINT stoker_alert_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_alert_settings
    ADD CONSTRAINT stoker_alert_settings_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.stoker_alerts
    ADD CONSTRAINT stoker_alerts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_audit
    ADD CONSTRAINT stoker_audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_batches
    ADD CONSTRAINT stoker_batches_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_counts
    ADD CONSTRAINT stoker_counts_pkey PRIMARY KEY (batch_id, state, queue, task, cause);
ALTER TABLE ONLY public.stoker_declarations
    ADD CONSTRAINT stoker_declarations_pkey PRIMARY KEY (server_id, kind, name);
ALTER TABLE ONLY public.stoker_dependencies
    ADD CONSTRAINT stoker_dependencies_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_events
    ADD CONSTRAINT stoker_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_firings
    ADD CONSTRAINT stoker_firings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_jobs
    ADD CONSTRAINT stoker_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_logs
    ADD CONSTRAINT stoker_logs_pkey PRIMARY KEY (job_id, run, number);
ALTER TABLE ONLY public.stoker_meta
    ADD CONSTRAINT stoker_meta_pkey PRIMARY KEY (database_id);
ALTER TABLE ONLY public.stoker_operation_steps
    ADD CONSTRAINT stoker_operation_steps_pkey PRIMARY KEY (operation_id, "position");
ALTER TABLE ONLY public.stoker_operations
    ADD CONSTRAINT stoker_operations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_pauses
    ADD CONSTRAINT stoker_pauses_pkey PRIMARY KEY (kind, name);
ALTER TABLE ONLY public.stoker_permits
    ADD CONSTRAINT stoker_permits_pkey PRIMARY KEY (task, limit_key, kind, expires_at);
ALTER TABLE ONLY public.stoker_schedules
    ADD CONSTRAINT stoker_schedules_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_servers
    ADD CONSTRAINT stoker_servers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_sessions
    ADD CONSTRAINT stoker_sessions_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.stoker_sign_in_attempts
    ADD CONSTRAINT stoker_sign_in_attempts_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.stoker_stacks
    ADD CONSTRAINT stoker_stacks_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY public.stoker_stats
    ADD CONSTRAINT stoker_stats_pkey PRIMARY KEY (resolution, bucket, queue, task);
ALTER TABLE ONLY public.stoker_tasks
    ADD CONSTRAINT stoker_tasks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.stoker_tokens
    ADD CONSTRAINT stoker_tokens_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.stoker_users
    ADD CONSTRAINT stoker_users_pkey PRIMARY KEY (name);
CREATE INDEX stoker_alert_events_alert ON public.stoker_alert_events USING btree (alert_id);
CREATE INDEX stoker_alerts_cleared ON public.stoker_alerts USING btree (cleared_at, id) WHERE (cleared_at IS NOT NULL);
CREATE INDEX stoker_alerts_open ON public.stoker_alerts USING btree (id) WHERE (cleared_at IS NULL);
CREATE INDEX stoker_audit_at ON public.stoker_audit USING btree (at);
CREATE INDEX stoker_batches_finished ON public.stoker_batches USING btree (finished_at);
CREATE INDEX stoker_dependencies_batch ON public.stoker_dependencies USING btree (parent_batch_id) WHERE (parent_batch_id IS NOT NULL);
CREATE INDEX stoker_dependencies_child ON public.stoker_dependencies USING btree (child_id, outcome);
CREATE INDEX stoker_dependencies_parent ON public.stoker_dependencies USING btree (parent_id) WHERE (parent_id IS NOT NULL);
CREATE INDEX stoker_dependencies_reviving ON public.stoker_dependencies USING btree (id) WHERE (stale AND (outcome = 'failed'::text));
CREATE INDEX stoker_dependencies_stale ON public.stoker_dependencies USING btree (id) WHERE stale;
CREATE INDEX stoker_events_job ON public.stoker_events USING btree (job_id, id);
CREATE INDEX stoker_firings_schedule ON public.stoker_firings USING btree (schedule_id, id);
CREATE INDEX stoker_jobs_batch ON public.stoker_jobs USING btree (batch_id, state, id) WHERE (batch_id IS NOT NULL);
CREATE INDEX stoker_jobs_causes ON public.stoker_jobs USING btree (state, task, cause, listed_at, id) WHERE ((cause IS NOT NULL) AND (state = ANY (ARRAY['failed'::text, 'scheduled'::text])));
CREATE INDEX stoker_jobs_keyed ON public.stoker_jobs USING btree (queue, task, handling, limit_key, rank, due_at, id) WHERE ((state = 'enqueued'::text) AND (limit_key IS NOT NULL));
CREATE INDEX stoker_jobs_lanes ON public.stoker_jobs USING btree (queue, task, handling, rank, due_at, id) WHERE (state = 'enqueued'::text);
CREATE INDEX stoker_jobs_listed ON public.stoker_jobs USING btree (state, listed_at, id) WHERE (state <> 'enqueued'::text);
CREATE INDEX stoker_jobs_retrying ON public.stoker_jobs USING btree (listed_at, id) WHERE ((cause IS NOT NULL) AND (state = 'scheduled'::text));
CREATE INDEX stoker_jobs_schedule ON public.stoker_jobs USING btree (schedule_id) WHERE ((schedule_id IS NOT NULL) AND (finished_at IS NULL));
CREATE INDEX stoker_jobs_stranded ON public.stoker_jobs USING btree (batch_id, state, stranded) WHERE ((batch_id IS NOT NULL) AND (state = 'awaiting'::text));
CREATE UNIQUE INDEX stoker_jobs_unique ON public.stoker_jobs USING btree (task, unique_key) WHERE holds_key;
CREATE INDEX stoker_jobs_watched ON public.stoker_jobs USING btree (id) WHERE (watched AND (finished_at IS NOT NULL));
CREATE INDEX stoker_operations_status ON public.stoker_operations USING btree (status, created_at);
CREATE INDEX stoker_permits_expiry ON public.stoker_permits USING btree (expires_at);
CREATE UNIQUE INDEX stoker_schedules_name ON public.stoker_schedules USING btree (app, name);
CREATE INDEX stoker_schedules_next ON public.stoker_schedules USING btree (app, next_at);
CREATE INDEX stoker_servers_ended ON public.stoker_servers USING btree (ended_at);
CREATE INDEX stoker_sessions_expiry ON public.stoker_sessions USING btree (expires_at);
CREATE INDEX stoker_sign_in_attempts_expiry ON public.stoker_sign_in_attempts USING btree (expires_at);
CREATE UNIQUE INDEX stoker_tokens_digest ON public.stoker_tokens USING btree (digest);
CREATE TRIGGER stoker_count_delete AFTER DELETE ON public.stoker_jobs REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION public.stoker_count_delete();
CREATE TRIGGER stoker_count_insert AFTER INSERT ON public.stoker_jobs REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION public.stoker_count_insert();
CREATE TRIGGER stoker_count_update AFTER UPDATE ON public.stoker_jobs REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION public.stoker_count_update();
