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
CREATE FUNCTION public.stoker_failure_delete() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$ BEGIN
            IF old.cause IS NOT NULL AND old.state IN ('failed', 'scheduled') THEN
                PERFORM set_config('search_path',
                    'pg_catalog, ' || quote_ident(TG_TABLE_SCHEMA) || ', pg_temp', true);
                INSERT INTO stoker_failure_changes (job_id, run, cause) VALUES (old.id, CAST(NULL AS integer), CAST(NULL AS text));
            END IF;
            RETURN NULL;
        END $$;
CREATE FUNCTION public.stoker_failure_update() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$ BEGIN
            IF old.cause IS NOT NULL AND old.state IN ('failed', 'scheduled') OR new.cause IS NOT NULL AND new.state IN ('failed', 'scheduled', 'deleted') THEN
                PERFORM set_config('search_path',
                    'pg_catalog, ' || quote_ident(TG_TABLE_SCHEMA) || ', pg_temp', true);
                INSERT INTO stoker_failure_changes (job_id, run, cause) VALUES (new.id, CASE WHEN old.state = 'processing' THEN new.run END, CASE WHEN old.state = 'processing' THEN new.cause END);
            END IF;
            RETURN NULL;
        END $$;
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
    error text,
    seen_at double precision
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
    jobs bigint NOT NULL,
    ending text,
    recovered boolean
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
    skipped integer NOT NULL,
    listed integer
);
CREATE SEQUENCE public.stoker_audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_audit_id_seq OWNED BY public.stoker_audit.id;
CREATE TABLE public.stoker_audit_jobs (
    audit_id bigint NOT NULL,
    skipped boolean NOT NULL,
    job_id bigint NOT NULL,
    reason text
);
CREATE TABLE public.stoker_batches (
    id bigint NOT NULL,
    name text NOT NULL,
    size integer NOT NULL,
    created_at double precision NOT NULL,
    finished_at double precision,
    outcome text NOT NULL,
    job_id bigint,
    awaited boolean
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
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
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
ALTER TABLE ONLY public.stoker_count_changes REPLICA IDENTITY FULL;
CREATE TABLE public.stoker_counts (
    batch_id bigint NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    task text NOT NULL COLLATE pg_catalog."C",
    cause text NOT NULL COLLATE pg_catalog."C",
    jobs bigint NOT NULL,
    arrivals bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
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
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
CREATE SEQUENCE public.stoker_dependencies_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_dependencies_id_seq OWNED BY public.stoker_dependencies.id;
CREATE TABLE public.stoker_depths (
    queue text NOT NULL COLLATE pg_catalog."C",
    depth bigint NOT NULL,
    history text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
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
    error_traceback text,
    silent_since double precision,
    step text
);
CREATE SEQUENCE public.stoker_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_events_id_seq OWNED BY public.stoker_events.id;
CREATE TABLE public.stoker_failure_changes (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    run integer,
    cause text,
    event_id bigint
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
CREATE SEQUENCE public.stoker_failure_changes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_failure_changes_id_seq OWNED BY public.stoker_failure_changes.id;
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
CREATE TABLE public.stoker_first_failures (
    digest text NOT NULL COLLATE pg_catalog."C",
    at double precision NOT NULL,
    release text,
    expires_at double precision
);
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
    checkpoint text,
    waits_for text COLLATE pg_catalog."C",
    expires_at double precision,
    step text,
    restarted_after integer,
    blocked_on text,
    fair_key text COLLATE pg_catalog."C",
    key_version integer
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
CREATE SEQUENCE public.stoker_jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_jobs_id_seq OWNED BY public.stoker_jobs.id;
CREATE TABLE public.stoker_limit_waits (
    name text NOT NULL COLLATE pg_catalog."C",
    task text NOT NULL COLLATE pg_catalog."C",
    rank integer NOT NULL,
    since double precision NOT NULL,
    expires_at double precision NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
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
    audit_id bigint,
    edit text
);
CREATE SEQUENCE public.stoker_operations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_operations_id_seq OWNED BY public.stoker_operations.id;
CREATE TABLE public.stoker_part_jobs (
    id bigint NOT NULL,
    listed_at double precision NOT NULL,
    part text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
CREATE TABLE public.stoker_parts (
    part text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    task text NOT NULL COLLATE pg_catalog."C",
    cause text NOT NULL COLLATE pg_catalog."C",
    jobs bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
CREATE TABLE public.stoker_pauses (
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    at double precision NOT NULL,
    actor text NOT NULL,
    reserved_at double precision
);
CREATE TABLE public.stoker_permits (
    task text NOT NULL COLLATE pg_catalog."C",
    limit_key text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    expires_at double precision NOT NULL,
    used integer NOT NULL,
    last_taken_at double precision NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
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
    args text NOT NULL,
    rule text,
    fair_key text
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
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
    declared_dead boolean DEFAULT false NOT NULL,
    failing text,
    revision integer,
    release text,
    configured_workers integer,
    worker_report text,
    pool_settings text,
    pool_summary text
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
CREATE TABLE public.stoker_shared_limits (
    name text NOT NULL COLLATE pg_catalog."C",
    server_id bigint NOT NULL,
    definition text NOT NULL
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
CREATE TABLE public.stoker_stat_changes (
    id bigint NOT NULL,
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
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
CREATE SEQUENCE public.stoker_stat_changes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.stoker_stat_changes_id_seq OWNED BY public.stoker_stat_changes.id;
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
CREATE TABLE public.stoker_steps (
    job_id bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    "position" integer,
    run integer NOT NULL,
    started_at double precision NOT NULL,
    finished_at double precision,
    until double precision,
    batch_id bigint,
    actor text,
    value text
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
CREATE TABLE public.stoker_task_owners (
    task text NOT NULL COLLATE pg_catalog."C",
    app text NOT NULL,
    at double precision NOT NULL,
    jobs bigint NOT NULL
);
CREATE TABLE public.stoker_tasks (
    name text NOT NULL COLLATE pg_catalog."C",
    app text NOT NULL,
    declared_at double precision NOT NULL,
    spec text NOT NULL,
    parameters text NOT NULL,
    defaults text NOT NULL,
    recent_times text,
    on_failure text COLLATE pg_catalog."C",
    retention double precision,
    failed_retention double precision
);
CREATE TABLE public.stoker_token_jobs (
    job_id bigint NOT NULL,
    token text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.stoker_tokens (
    name text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL,
    created_at double precision NOT NULL,
    digest text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.stoker_turns (
    queue text NOT NULL COLLATE pg_catalog."C",
    task text NOT NULL COLLATE pg_catalog."C",
    handling integer NOT NULL,
    last_keys text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_limit='1000', vacuum_index_cleanup='on');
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
ALTER TABLE ONLY public.stoker_failure_changes ALTER COLUMN id SET DEFAULT nextval('public.stoker_failure_changes_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_firings ALTER COLUMN id SET DEFAULT nextval('public.stoker_firings_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_jobs ALTER COLUMN id SET DEFAULT nextval('public.stoker_jobs_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_operations ALTER COLUMN id SET DEFAULT nextval('public.stoker_operations_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_schedules ALTER COLUMN id SET DEFAULT nextval('public.stoker_schedules_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_servers ALTER COLUMN id SET DEFAULT nextval('public.stoker_servers_id_seq'::regclass);
ALTER TABLE ONLY public.stoker_stat_changes ALTER COLUMN id SET DEFAULT nextval('public.stoker_stat_changes_id_seq'::regclass);
INSERT INTO public.stoker_alembic_version VALUES ('0002');
INSERT INTO public.stoker_alert_settings VALUES ('secret_names of app shop', '["password", "passwd", "pwd", "passphrase", "passcode", "token", "secret", "key", "authorization", "authorisation", "auth", "bearer", "jwt", "credential", "cookie", "api_key", "access_key", "private_key", "secret_key", "access_token", "api_token", "auth_token", "refresh_token", "api_secret", "client_secret"]');
INSERT INTO public.stoker_audit VALUES (1, 1798922057.294615, 'admin', 'cli', 'pause', 'schedule payday', 1, 0, 0);
INSERT INTO public.stoker_audit VALUES (2, 1798922057.750412, 'admin', 'cli', 'signal', 'job 6: approval', 1, 0, 1);
INSERT INTO public.stoker_audit VALUES (3, 1798922058.057746, 'admin', 'cli', 'create token', 'checkout (enqueuer)', 1, 0, 0);
INSERT INTO public.stoker_audit VALUES (4, 1798922058.182614, 'checkout (token)', 'api', 'run', 'task shop.label, as job 11', 1, 0, 1);
INSERT INTO public.stoker_audit VALUES (5, 1798922058.230961, 'admin', 'cli', 'add', 'schedule first saturday', 1, 0, 0);
INSERT INTO public.stoker_audit VALUES (6, 1798922058.283855, 'admin', 'cli', 'pause', 'schedule first saturday', 1, 0, 0);
INSERT INTO public.stoker_audit VALUES (7, 1798922058.487507, 'admin', 'cli', 'delete', 'job 15', 1, 0, 1);
INSERT INTO public.stoker_audit VALUES (8, 1798922058.627661, 'admin', 'cli', 'pause', 'schedule monthly', 1, 0, 0);
INSERT INTO public.stoker_audit VALUES (9, 1798922058.646247, 'admin', 'cli', 'pause', 'queue reports', 1, 0, 0);
INSERT INTO public.stoker_audit VALUES (10, 1798922059.395788, 'admin', 'cli', 'add user', 'admin (operator)', 1, 0, 0);
INSERT INTO public.stoker_audit_jobs VALUES (2, false, 6, NULL);
INSERT INTO public.stoker_audit_jobs VALUES (4, false, 11, NULL);
INSERT INTO public.stoker_audit_jobs VALUES (7, false, 15, NULL);
INSERT INTO public.stoker_batches VALUES (1, 'labels', 2, 1798922057.219896, NULL, 'unfinished', 3, true);
INSERT INTO public.stoker_batches VALUES (2, 'January', 1, 1798922058.621654, NULL, 'unfinished', NULL, NULL);
INSERT INTO public.stoker_counts VALUES (1, 'enqueued', '', '', '', 2, 0);
INSERT INTO public.stoker_counts VALUES (0, 'awaiting', 'orders', 'shop.fulfil', '', 2, 0);
INSERT INTO public.stoker_counts VALUES (0, 'scheduled', 'orders', 'shop.fulfil', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'failed', 'default', 'shop.bill', 'ValueError at shop.py:7 in send', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'scheduled', 'default', 'shop.bill', 'ValueError at shop.py:7 in send', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'deleted', 'default', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'scheduled', 'default', 'shop.label', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (2, 'enqueued', '', '', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'succeeded', 'default', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'scheduled', 'default', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'processing', 'default', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'awaiting', 'default', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'failed', 'default', 'shop.label', 'ValueError at shop.py:7 in send', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'enqueued', 'default', 'shop.apologise', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'enqueued', 'default', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'enqueued', 'default', 'shop.label', '', 4, 0);
INSERT INTO public.stoker_counts VALUES (0, 'enqueued', 'orders', 'shop.fulfil', '', 1, 0);
INSERT INTO public.stoker_counts VALUES (0, 'enqueued', 'urgent', 'shop.bill', '', 1, 0);
INSERT INTO public.stoker_declarations VALUES (2, 'task', 'shop.bill');
INSERT INTO public.stoker_declarations VALUES (2, 'task', 'shop.apologise');
INSERT INTO public.stoker_declarations VALUES (2, 'task', 'shop.label');
INSERT INTO public.stoker_declarations VALUES (2, 'task', 'shop.fulfil');
INSERT INTO public.stoker_declarations VALUES (2, 'task', 'shop.emails.send');
INSERT INTO public.stoker_declarations VALUES (2, 'task', 'shop.report');
INSERT INTO public.stoker_declarations VALUES (2, 'schedule', 'monthly');
INSERT INTO public.stoker_declarations VALUES (2, 'schedule', 'payday');
INSERT INTO public.stoker_declarations VALUES (3, 'task', 'shop.bill');
INSERT INTO public.stoker_declarations VALUES (3, 'task', 'shop.apologise');
INSERT INTO public.stoker_declarations VALUES (3, 'task', 'shop.label');
INSERT INTO public.stoker_declarations VALUES (3, 'task', 'shop.fulfil');
INSERT INTO public.stoker_declarations VALUES (3, 'task', 'shop.emails.send');
INSERT INTO public.stoker_declarations VALUES (3, 'task', 'shop.report');
INSERT INTO public.stoker_declarations VALUES (3, 'schedule', 'monthly');
INSERT INTO public.stoker_declarations VALUES (3, 'schedule', 'payday');
INSERT INTO public.stoker_dependencies VALUES (1, 10, 9, NULL, 'failed', 'failed', false);
INSERT INTO public.stoker_dependencies VALUES (2, 19, 12, NULL, 'succeeded', 'unfinished', true);
INSERT INTO public.stoker_dependencies VALUES (3, 19, 18, NULL, 'succeeded', 'unfinished', true);
INSERT INTO public.stoker_depths VALUES ('default', 6, '[[1798922057.56,2],[1798922059.41,6]]');
INSERT INTO public.stoker_depths VALUES ('orders', 1, '[[1798922059.41,1]]');
INSERT INTO public.stoker_depths VALUES ('urgent', 1, '[[1798922059.41,1]]');
INSERT INTO public.stoker_events VALUES (1, 1, 1798922057.0121167, 'waiting', 'processing', 'scheduled', 1, 1, 1798922032.322343, 1798922056.513044, NULL, NULL, 'Sleeps for 33965 days, at "nap".', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_events VALUES (2, 2, 1798922057.1025176, 'waiting', 'processing', 'awaiting', 1, 1, 1798922032.328674, 1798922057.082275, NULL, NULL, 'Waits for the signal "approval", for up to 36500 days.', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_events VALUES (3, 3, 1798922057.2387116, 'waiting', 'processing', 'awaiting', 1, 1, 1798922032.336623, 1798922057.1490767, NULL, NULL, 'Waits for the children of "labels".', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_events VALUES (4, 10, 1798922057.987734, 'released', 'awaiting', 'enqueued', 0, NULL, 1798922057.987734, NULL, NULL, NULL, 'Enqueued by on_failure of job 9.', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_events VALUES (5, 9, 1798922057.987734, 'failed', 'processing', 'failed', 1, 2, 1798922057.887385, 1798922057.965879, NULL, NULL, 'Attempt 1 failed; it will not be retried. on_failure enqueued job 10 (shop.apologise).', 'ValueError', 'boom', 'Traceback
ValueError: boom
', NULL, NULL);
INSERT INTO public.stoker_events VALUES (6, 13, 1798922058.436187, 'failed', 'processing', 'failed', 1, 2, 1798922058.414355, 1798922058.417557, NULL, NULL, 'Attempt 1 failed; it will not be retried.', 'ValueError', 'boom', 'Traceback
ValueError: boom
', NULL, NULL);
INSERT INTO public.stoker_events VALUES (7, 14, 1798922058.464572, 'failed', 'processing', 'scheduled', 1, 2, 1798922058.449551, 1798922058.451068, NULL, NULL, 'Attempt 1 failed; retrying in 1 s.', 'ValueError', 'boom', 'Traceback
ValueError: boom
', NULL, NULL);
INSERT INTO public.stoker_events VALUES (8, 15, 1798922058.487507, 'deleted', 'enqueued', 'deleted', 0, NULL, 1798922058.48404, NULL, NULL, 'admin', 'Deleted by admin.', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_first_failures VALUES ('278f52ffa3c3b1ca', 1798922057.987734, 'v2', NULL);
INSERT INTO public.stoker_first_failures VALUES ('5b629c1898d21f36', 1798922057.987734, 'v2', 1806698059.951121);
INSERT INTO public.stoker_first_failures VALUES ('dd90806d9bf5047b', 1798922058.436187, 'v2', NULL);
INSERT INTO public.stoker_first_failures VALUES ('2445df5216bfcd34', 1798922058.436187, 'v2', 1806698059.951121);
INSERT INTO public.stoker_jobs VALUES (1, 1798922032.322343, 4733510400, 4733510400, NULL, NULL, NULL, 0, 1, 0, 0, 3, 0, false, false, false, false, 'scheduled', 'orders', 'shop.fulfil', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"waits":"sleep"}', NULL, NULL, 'sleep:nap', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_jobs VALUES (2, 1798922032.328674, 1798922057.1025176, 1798922057.1025176, NULL, NULL, NULL, 0, 1, 0, 0, 3, 0, false, false, false, false, 'awaiting', 'orders', 'shop.fulfil', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"waits":"signal"}', NULL, NULL, 'signal:approval', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_jobs VALUES (4, 1798922057.220599, 1798922057.220599, 1798922057.220599, NULL, NULL, NULL, 0, 0, 0, 0, 0, 0, false, false, false, false, 'enqueued', 'default', 'shop.label', NULL, NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, '{"parent": 3}', NULL, NULL, NULL, NULL, '{"tenant":"a"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '0000 a', NULL);
INSERT INTO public.stoker_jobs VALUES (5, 1798922057.220599, 1798922057.220599, 1798922057.220599, NULL, NULL, NULL, 0, 0, 0, 0, 0, 0, false, false, false, false, 'enqueued', 'default', 'shop.label', NULL, NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, '{"parent": 3}', NULL, NULL, NULL, NULL, '{"tenant":"b"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '0000 b', NULL);
INSERT INTO public.stoker_jobs VALUES (3, 1798922032.336623, 1798922057.2387116, 1798922057.2387116, NULL, NULL, NULL, 0, 1, 0, 0, 3, 0, false, false, false, false, 'awaiting', 'orders', 'shop.fulfil', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"waits":"fan_out"}', NULL, NULL, 'fan_out:labels', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_jobs VALUES (6, 1798922057.745061, 1798922057.745061, 1798922057.745061, NULL, NULL, NULL, 0, 0, 0, 0, 0, 0, false, false, false, false, 'enqueued', 'orders', 'shop.fulfil', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"waits":"signal"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_jobs VALUES (7, 1798922057.827651, 1798922057.827651, 1798922057.827651, NULL, NULL, NULL, 0, 0, 0, 0, 0, 0, false, false, false, false, 'enqueued', 'default', 'shop.label', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"meta": {"plan": "gold"}}', NULL, NULL, NULL, NULL, '{"tenant":"expiring"}', NULL, NULL, NULL, 4733510400, NULL, NULL, NULL, '4b59 expiring', NULL);
INSERT INTO public.stoker_jobs VALUES (8, 1798922057.867627, 1798925657.873853, 1798925657.873853, NULL, NULL, NULL, 0, 0, 0, 0, 0, 1, true, false, false, false, 'scheduled', 'default', 'shop.label', NULL, 'key', 'started', NULL, NULL, NULL, NULL, NULL, NULL, '{"debounce_max": 36000.0}', NULL, NULL, NULL, NULL, '{"tenant":"last call"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'b97e last call', NULL);
INSERT INTO public.stoker_jobs VALUES (10, 1798922058.007603, 1798922058.007603, 1798922058.007603, NULL, NULL, NULL, 0, 0, 0, 0, 0, 0, false, false, false, false, 'enqueued', 'default', 'shop.apologise', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"job_id":9}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_jobs VALUES (9, 1798922057.887385, 1798922057.887385, 1798922057.987734, 1798922057.965879, 1798922057.987734, 2, 0, 1, 1, 0, 3, 0, false, false, false, false, 'failed', 'default', 'shop.label', NULL, NULL, NULL, NULL, NULL, NULL, 'ValueError at shop.py:7 in send', NULL, NULL, NULL, 'ValueError', 'boom', 'Traceback
ValueError: boom
', NULL, '{"tenant":"failed"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'a445 failed', NULL);
INSERT INTO public.stoker_jobs VALUES (11, 1798922058.182979, 1798922058.182979, 1798922058.182979, NULL, NULL, NULL, 0, 0, 0, 0, 0, 0, false, false, false, false, 'enqueued', 'default', 'shop.label', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"tenant":"http"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '4a5d http', NULL);
INSERT INTO public.stoker_jobs VALUES (12, 1798922058.366582, 1798922058.366582, 1798922058.39235, 1798922058.371546, 1798922058.39235, 3, 0, 1, 0, 0, 3, 0, false, false, false, false, 'succeeded', 'default', 'shop.bill', NULL, NULL, NULL, '1', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"customer_id":1,"month":"2027-01-01"}', '"paid"', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1015411108);
INSERT INTO public.stoker_jobs VALUES (13, 1798922058.414355, 1798922058.414355, 1798922058.436187, 1798922058.417557, 1798922058.436187, 2, 0, 1, 1, 0, 3, 0, false, false, false, false, 'failed', 'default', 'shop.bill', NULL, NULL, NULL, '2', NULL, NULL, 'ValueError at shop.py:7 in send', NULL, NULL, NULL, 'ValueError', 'boom', 'Traceback
ValueError: boom
', NULL, '{"customer_id":2,"month":"2027-01-01"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1015411108);
INSERT INTO public.stoker_jobs VALUES (14, 1798922058.449551, 1798922059.464572, 1798922059.464572, NULL, NULL, NULL, 0, 1, 1, 0, 3, 0, false, false, false, false, 'scheduled', 'default', 'shop.bill', NULL, NULL, NULL, '3', NULL, NULL, 'ValueError at shop.py:7 in send', NULL, NULL, NULL, 'ValueError', 'boom', 'Traceback
ValueError: boom
', NULL, '{"customer_id":3,"month":"2027-01-01"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1015411108);
INSERT INTO public.stoker_jobs VALUES (15, 1798922058.48404, 1798922058.48404, 1798922058.487507, NULL, 1798922058.487507, NULL, 0, 0, 0, 0, 0, 0, false, false, false, false, 'deleted', 'default', 'shop.bill', NULL, NULL, NULL, '4', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"customer_id":4,"month":"2027-01-01"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1015411108);
INSERT INTO public.stoker_jobs VALUES (16, 1798922058.519998, 4733510400, 4733510400, NULL, NULL, NULL, 0, 0, 0, 0, 0, 1, true, false, false, false, 'scheduled', 'default', 'shop.bill', NULL, 'five', 'started', '5', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"customer_id":5,"month":"2027-01-01"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1015411108);
INSERT INTO public.stoker_jobs VALUES (17, 1798922058.531659, 1798922058.531659, 1798922058.532766, 1798922058.532766, NULL, 3, 0, 1, 0, 0, 3, 0, false, false, false, false, 'processing', 'default', 'shop.bill', NULL, NULL, NULL, '6', NULL, NULL, NULL, 1, 2, NULL, NULL, NULL, NULL, NULL, '{"customer_id":6,"month":"2027-01-01"}', NULL, '50', NULL, NULL, NULL, NULL, NULL, NULL, 1015411108);
INSERT INTO public.stoker_jobs VALUES (18, 1798922058.56537, 1798922058.56537, 1798922058.56537, NULL, NULL, NULL, -5, 0, 0, 0, 0, 0, false, false, false, false, 'enqueued', 'urgent', 'shop.bill', NULL, NULL, NULL, '7', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"customer_id":7,"month":"2027-01-01","pin":{"$secret":"4711-x"}}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1015411108);
INSERT INTO public.stoker_jobs VALUES (19, 1798922058.579866, 1798922058.579866, 1798922058.579866, NULL, NULL, NULL, 0, 0, 0, 0, 0, 0, false, false, false, false, 'awaiting', 'default', 'shop.bill', NULL, NULL, NULL, '8', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"customer_id":8,"month":"2027-01-01"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1015411108);
INSERT INTO public.stoker_jobs VALUES (20, 1798922058.622135, 1798922058.622135, 1798922058.622135, NULL, NULL, NULL, 0, 0, 0, 0, 0, 0, false, false, false, false, 'enqueued', 'default', 'shop.bill', NULL, NULL, NULL, '9', 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"$detailed":[{"customer_id":9,"month":"2027-01-01","at":"2120-01-01T09:00:00+09:00"},{"inside":{"at":"Asia/Tokyo"}}]}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1015411108);
INSERT INTO public.stoker_logs VALUES (17, 1, 1, 1798922058.544273, 'INFO', 'shop', 'Halfway é');
INSERT INTO public.stoker_meta VALUES ('01d1f770-252a-41ec-9426-c7bb4277790e', 1);
INSERT INTO public.stoker_part_jobs VALUES (9, 1798922057.987734, '681d07f0525c4184', 'failed');
INSERT INTO public.stoker_part_jobs VALUES (13, 1798922058.436187, '1c8c18ecef2c2c2d', 'failed');
INSERT INTO public.stoker_part_jobs VALUES (14, 1798922059.464572, '1c8c18ecef2c2c2d', 'scheduled');
INSERT INTO public.stoker_parts VALUES ('681d07f0525c4184', 'failed', 'shop.label', 'ValueError at shop.py:7 in send', 1);
INSERT INTO public.stoker_parts VALUES ('1c8c18ecef2c2c2d', 'failed', 'shop.bill', 'ValueError at shop.py:7 in send', 1);
INSERT INTO public.stoker_parts VALUES ('1c8c18ecef2c2c2d', 'scheduled', 'shop.bill', 'ValueError at shop.py:7 in send', 1);
INSERT INTO public.stoker_pauses VALUES ('task', 'shop.label', 1798922046.451909, 'Stoker 0.2 (its jobs use features that 0.1.0 lacks)', 1798922046.451909);
INSERT INTO public.stoker_pauses VALUES ('task', 'shop.fulfil', 1798922056.952791, 'Stoker 0.2 (its jobs use features that 0.1.0 lacks)', 1798922056.952791);
INSERT INTO public.stoker_pauses VALUES ('queue', 'reports', 1798922058.646247, 'admin', NULL);
INSERT INTO public.stoker_schedules VALUES (2, 'shop', 'payday', true, 'shop.label', 'default', 0, NULL, 'UTC', 3153600000, 'skip', 'once', NULL, true, 1e+15, 1798922046.203068, 0, NULL, NULL, NULL, NULL, '{"tenant":"payroll"}', '["0 9 15W * *", null]', 'fbac payroll');
INSERT INTO public.stoker_schedules VALUES (3, 'shop', 'first saturday', false, 'shop.label', 'default', 0, '0 22 1-7 * SAT', 'UTC', NULL, 'skip', 'once', NULL, true, 1e+15, 1798922058.230961, 0, NULL, NULL, NULL, NULL, '{"tenant":"weekend"}', '["0 22 1-7 * SAT", "both"]', '94aa weekend');
INSERT INTO public.stoker_schedules VALUES (1, 'shop', 'monthly', true, 'shop.bill', 'default', 0, '0 0 1 * *', 'Europe/Berlin', NULL, 'skip', 'once', NULL, true, NULL, 1798922046.203068, 0, NULL, NULL, '0', NULL, '{"customer_id":0,"month":"2027-01-01"}', NULL, NULL);
INSERT INTO public.stoker_servers VALUES (1, 'vm:6594', 'shop', '["orders"]', 10, 100, 0, 0, 6, 12, 1798922046.203068, 1798922057.389544, 1798922046.203068, 'stop', 1798922057.578695, false, '[]', 2, 'v2', 10, NULL, '[50, {}, false, true, 7.490585430001374, false]', NULL);
INSERT INTO public.stoker_servers VALUES (2, 'web-1:17', 'shop', NULL, 10, 100, 0, 0, 600, 1200, 1798922057.892058, 1798922057.892058, 1798922057.892058, NULL, NULL, false, NULL, 2, 'v2', 10, NULL, '[50, {}, false, true, 0.0, false]', NULL);
INSERT INTO public.stoker_servers VALUES (3, 'web-1:17', 'shop', NULL, 10, 100, 0, 0, 6, 12, 1798922058.299546, 1798922058.299546, 1798922058.299546, NULL, NULL, false, NULL, 2, 'v2', 10, NULL, '[50, {}, false, true, 0.0, false]', NULL);
INSERT INTO public.stoker_shared_limits VALUES ('printer', 2, '{"limit":{"name":"printer","concurrency":2,"rate":{"count":100,"period":1.0,"text":"100/s"}},"tasks":["shop.label"]}');
INSERT INTO public.stoker_shared_limits VALUES ('printer', 3, '{"limit":{"name":"printer","concurrency":2,"rate":{"count":100,"period":1.0,"text":"100/s"}},"tasks":["shop.label"]}');
INSERT INTO public.stoker_stats VALUES (10, 1798922050, 'default', 'shop.label', 5, 0, 1, 0, 0.07849407196044922, '[]', '[[99,1]]');
INSERT INTO public.stoker_stats VALUES (60, 1798922040, 'default', 'shop.label', 5, 0, 1, 0, 0.07849407196044922, '[]', '[[99,1]]');
INSERT INTO public.stoker_stats VALUES (900, 1798921800, 'default', 'shop.label', 5, 0, 1, 0, 0.07849407196044922, '[]', '[[99,1]]');
INSERT INTO public.stoker_stats VALUES (3600, 1798920000, 'default', 'shop.label', 5, 0, 1, 0, 0.07849407196044922, '[]', '[[99,1]]');
INSERT INTO public.stoker_stats VALUES (0, 0, 'default', 'shop.label', 5, 0, 1, 0, 0.07849407196044922, '[]', '[[99,1]]');
INSERT INTO public.stoker_stats VALUES (10, 1798922050, 'default', 'shop.bill', 6, 2, 4, 1.0208039283752441, 1.5096828937530518, '[[84,1],[128,1]]', '[[54,1],[62,1],[67,1],[120,3]]');
INSERT INTO public.stoker_stats VALUES (60, 1798922040, 'default', 'shop.bill', 6, 2, 4, 1.0208039283752441, 1.5096828937530518, '[[84,1],[128,1]]', '[[54,1],[62,1],[67,1],[120,3]]');
INSERT INTO public.stoker_stats VALUES (900, 1798921800, 'default', 'shop.bill', 6, 2, 4, 1.0208039283752441, 1.5096828937530518, '[[84,1],[128,1]]', '[[54,1],[62,1],[67,1],[120,3]]');
INSERT INTO public.stoker_stats VALUES (3600, 1798920000, 'default', 'shop.bill', 6, 2, 4, 1.0208039283752441, 1.5096828937530518, '[[84,1],[128,1]]', '[[54,1],[62,1],[67,1],[120,3]]');
INSERT INTO public.stoker_stats VALUES (0, 0, 'default', 'shop.bill', 6, 2, 4, 1.0208039283752441, 1.5096828937530518, '[[84,1],[128,1]]', '[[54,1],[62,1],[67,1],[120,3]]');
INSERT INTO public.stoker_stats VALUES (10, 1798922050, 'default', 'shop.apologise', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (60, 1798922040, 'default', 'shop.apologise', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (900, 1798921800, 'default', 'shop.apologise', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (3600, 1798920000, 'default', 'shop.apologise', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (0, 0, 'default', 'shop.apologise', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (10, 1798922050, 'orders', 'shop.fulfil', 4, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (60, 1798922040, 'orders', 'shop.fulfil', 4, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (900, 1798921800, 'orders', 'shop.fulfil', 4, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (3600, 1798920000, 'orders', 'shop.fulfil', 4, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (0, 0, 'orders', 'shop.fulfil', 4, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (10, 1798922050, 'urgent', 'shop.bill', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (60, 1798922040, 'urgent', 'shop.bill', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (900, 1798921800, 'urgent', 'shop.bill', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (3600, 1798920000, 'urgent', 'shop.bill', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_stats VALUES (0, 0, 'urgent', 'shop.bill', 1, 0, 0, 0, 0, '[]', '[]');
INSERT INTO public.stoker_steps VALUES (1, 'step:pay', 'pay', 'done', 1, 1, 1798922057.010022, 1798922057.010443, NULL, NULL, NULL, '"2027-01-02"');
INSERT INTO public.stoker_steps VALUES (2, 'step:pay', 'pay', 'done', 1, 1, 1798922057.0895617, 1798922057.089638, NULL, NULL, NULL, '"2027-01-02"');
INSERT INTO public.stoker_steps VALUES (1, 'sleep:nap', 'nap', 'done', 2, 1, 1798922057.0121167, NULL, 4733510400, NULL, NULL, NULL);
INSERT INTO public.stoker_steps VALUES (3, 'step:pay', 'pay', 'done', 1, 1, 1798922057.1573162, 1798922057.157393, NULL, NULL, NULL, '"2027-01-02"');
INSERT INTO public.stoker_steps VALUES (2, 'signal:approval', 'approval', 'waiting', 2, 1, 1798922057.1025176, NULL, 4952522057.102518, NULL, NULL, NULL);
INSERT INTO public.stoker_steps VALUES (3, 'fan_out:labels', 'labels', 'waiting', 2, 1, 1798922057.174797, NULL, NULL, 1, NULL, NULL);
INSERT INTO public.stoker_steps VALUES (6, 'signal:approval', 'approval', 'early', NULL, 0, 1798922057.750412, 1798922057.750412, NULL, NULL, 'admin', '"early"');
INSERT INTO public.stoker_tasks VALUES ('shop.bill', 'shop', 1798922058.299546, '{"name":"shop.bill","queue":"default","priority":0,"is_async":false,"retries":10,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":1,"rate":null,"limit_key":"{customer_id}","threaded":false,"fair_key":null,"on_failure":null,"retention":null,"failed_retention":null,"limits":[]}', '{"required": ["customer_id", "month"], "additionalProperties": false, "properties": {"customer_id": {"title": "Customer Id", "type": "integer"}, "month": {"format": "date", "title": "Month", "type": "string", "x-pydantic": {"type": "date"}}, "pin": {"anyOf": [{"format": "password", "type": "string", "writeOnly": true}, {"type": "null"}], "title": "Pin"}, "at": {"anyOf": [{"format": "date-time", "type": "string", "x-pydantic": {"microseconds_precision": "truncate", "type": "datetime"}}, {"type": "null"}], "title": "At", "default": null}}, "title": "Arguments", "type": "object"}', '{}', '[[84,1],[128,1]]', NULL, NULL, NULL);
INSERT INTO public.stoker_tasks VALUES ('shop.apologise', 'shop', 1798922058.299546, '{"name":"shop.apologise","queue":"default","priority":0,"is_async":false,"retries":10,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null,"threaded":false,"fair_key":null,"on_failure":null,"retention":null,"failed_retention":null,"limits":[]}', '{"required": ["job_id"], "additionalProperties": false, "properties": {"job_id": {"title": "Job Id", "type": "integer"}}, "title": "Arguments", "type": "object"}', '{}', NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_tasks VALUES ('shop.label', 'shop', 1798922058.299546, '{"name":"shop.label","queue":"default","priority":0,"is_async":false,"retries":10,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null,"threaded":false,"fair_key":"{tenant}","on_failure":"shop.apologise","retention":3153600000.0,"failed_retention":null,"limits":[{"name":"printer","concurrency":2,"rate":{"count":100,"period":1.0,"text":"100/s"}}]}', '{"required": ["tenant"], "additionalProperties": false, "properties": {"tenant": {"title": "Tenant", "type": "string"}}, "title": "Arguments", "type": "object"}', '{}', NULL, 'shop.apologise', 3153600000, NULL);
INSERT INTO public.stoker_tasks VALUES ('shop.fulfil', 'shop', 1798922058.299546, '{"name":"shop.fulfil","queue":"orders","priority":0,"is_async":false,"retries":0,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null,"threaded":false,"fair_key":null,"on_failure":null,"retention":null,"failed_retention":null,"limits":[]}', '{"required": ["waits"], "additionalProperties": false, "properties": {"waits": {"title": "Waits", "type": "string"}}, "title": "Arguments", "type": "object"}', '{}', NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_tasks VALUES ('shop.emails.send', 'shop', 1798922058.299546, '{"name":"shop.emails.send","queue":"default","priority":0,"is_async":false,"retries":10,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null,"threaded":false,"fair_key":null,"on_failure":null,"retention":null,"failed_retention":null,"limits":[]}', '{"required": [], "additionalProperties": true, "properties": {}, "title": "Arguments", "type": "object"}', '{}', NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_tasks VALUES ('shop.report', 'shop', 1798922058.299546, '{"name":"shop.report","queue":"reports","priority":0,"is_async":false,"retries":3,"delays":[],"timeout":null,"rescues":3,"on_exhausted":"fail","concurrency":null,"rate":null,"limit_key":null,"threaded":false,"fair_key":null,"on_failure":null,"retention":null,"failed_retention":null,"limits":[]}', '{"required": ["customer_id"], "additionalProperties": false, "properties": {"customer_id": {"title": "Customer Id", "type": "integer"}, "month": {"anyOf": [{"format": "date", "type": "string", "x-pydantic": {"type": "date"}}, {"type": "null"}], "title": "Month", "default": null}}, "title": "Arguments", "type": "object"}', '{}', NULL, NULL, NULL, NULL);
INSERT INTO public.stoker_token_jobs VALUES (11, 'decdd39cbef809110d780194');
INSERT INTO public.stoker_tokens VALUES ('checkout', 'enqueuer', 1798922058.057746, 'enqueuer decdd39cbef809110d7801948b827b70b7c3cd27078fbf1d80bddfe615fab098');
INSERT INTO public.stoker_users VALUES ('admin', 'operator', 1798922059.395788, '$argon2id$v=19$m=65536,t=3,p=4$1NpZoqVjJKrDwHvY5Tn7Jw$vVDOvKUtTPSOUsoQU2tBBR8FwIOUQQe41EMu26lUykA');
SELECT pg_catalog.setval('public.stoker_alert_events_id_seq', 1, false);
SELECT pg_catalog.setval('public.stoker_alerts_id_seq', 1, false);
SELECT pg_catalog.setval('public.stoker_audit_id_seq', 10, true);
SELECT pg_catalog.setval('public.stoker_batches_id_seq', 2, true);
SELECT pg_catalog.setval('public.stoker_dependencies_id_seq', 3, true);
SELECT pg_catalog.setval('public.stoker_events_id_seq', 8, true);
SELECT pg_catalog.setval('public.stoker_failure_changes_id_seq', 3, true);
SELECT pg_catalog.setval('public.stoker_firings_id_seq', 1, false);
SELECT pg_catalog.setval('public.stoker_jobs_id_seq', 20, true);
SELECT pg_catalog.setval('public.stoker_operations_id_seq', 1, false);
SELECT pg_catalog.setval('public.stoker_schedules_id_seq', 3, true);
SELECT pg_catalog.setval('public.stoker_servers_id_seq', 3, true);
SELECT pg_catalog.setval('public.stoker_stat_changes_id_seq', 4, true);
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
ALTER TABLE ONLY public.stoker_audit_jobs
    ADD CONSTRAINT stoker_audit_jobs_pkey PRIMARY KEY (audit_id, skipped, job_id);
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
ALTER TABLE ONLY public.stoker_depths
    ADD CONSTRAINT stoker_depths_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY public.stoker_events
    ADD CONSTRAINT stoker_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_failure_changes
    ADD CONSTRAINT stoker_failure_changes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_firings
    ADD CONSTRAINT stoker_firings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_first_failures
    ADD CONSTRAINT stoker_first_failures_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.stoker_jobs
    ADD CONSTRAINT stoker_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_limit_waits
    ADD CONSTRAINT stoker_limit_waits_pkey PRIMARY KEY (name, task);
ALTER TABLE ONLY public.stoker_logs
    ADD CONSTRAINT stoker_logs_pkey PRIMARY KEY (job_id, run, number);
ALTER TABLE ONLY public.stoker_meta
    ADD CONSTRAINT stoker_meta_pkey PRIMARY KEY (database_id);
ALTER TABLE ONLY public.stoker_operation_steps
    ADD CONSTRAINT stoker_operation_steps_pkey PRIMARY KEY (operation_id, "position");
ALTER TABLE ONLY public.stoker_operations
    ADD CONSTRAINT stoker_operations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_part_jobs
    ADD CONSTRAINT stoker_part_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_parts
    ADD CONSTRAINT stoker_parts_pkey PRIMARY KEY (part, state);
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
ALTER TABLE ONLY public.stoker_shared_limits
    ADD CONSTRAINT stoker_shared_limits_pkey PRIMARY KEY (name, server_id);
ALTER TABLE ONLY public.stoker_sign_in_attempts
    ADD CONSTRAINT stoker_sign_in_attempts_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.stoker_stacks
    ADD CONSTRAINT stoker_stacks_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY public.stoker_stat_changes
    ADD CONSTRAINT stoker_stat_changes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stoker_stats
    ADD CONSTRAINT stoker_stats_pkey PRIMARY KEY (resolution, bucket, queue, task);
ALTER TABLE ONLY public.stoker_steps
    ADD CONSTRAINT stoker_steps_pkey PRIMARY KEY (job_id, key);
ALTER TABLE ONLY public.stoker_task_owners
    ADD CONSTRAINT stoker_task_owners_pkey PRIMARY KEY (task);
ALTER TABLE ONLY public.stoker_tasks
    ADD CONSTRAINT stoker_tasks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.stoker_token_jobs
    ADD CONSTRAINT stoker_token_jobs_pkey PRIMARY KEY (job_id, token);
ALTER TABLE ONLY public.stoker_tokens
    ADD CONSTRAINT stoker_tokens_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.stoker_turns
    ADD CONSTRAINT stoker_turns_pkey PRIMARY KEY (queue, task, handling);
ALTER TABLE ONLY public.stoker_users
    ADD CONSTRAINT stoker_users_pkey PRIMARY KEY (name);
CREATE INDEX stoker_alert_events_alert ON public.stoker_alert_events USING btree (alert_id);
CREATE INDEX stoker_alerts_cleared ON public.stoker_alerts USING btree (cleared_at, id) WHERE (cleared_at IS NOT NULL);
CREATE INDEX stoker_alerts_open ON public.stoker_alerts USING btree (id) WHERE (cleared_at IS NULL);
CREATE INDEX stoker_audit_action ON public.stoker_audit USING btree (action, at, id);
CREATE INDEX stoker_audit_actor ON public.stoker_audit USING btree (actor, at, id);
CREATE INDEX stoker_audit_at ON public.stoker_audit USING btree (at);
CREATE INDEX stoker_audit_jobs_job ON public.stoker_audit_jobs USING btree (job_id, audit_id);
CREATE INDEX stoker_audit_unlisted ON public.stoker_audit USING btree (at, id) WHERE (listed IS NULL);
CREATE INDEX stoker_batches_awaited ON public.stoker_batches USING btree (id) WHERE (awaited AND (finished_at IS NOT NULL));
CREATE INDEX stoker_batches_finished ON public.stoker_batches USING btree (finished_at);
CREATE INDEX stoker_batches_plain ON public.stoker_batches USING btree (id) WHERE (job_id IS NULL);
CREATE INDEX stoker_dependencies_batch ON public.stoker_dependencies USING btree (parent_batch_id) WHERE (parent_batch_id IS NOT NULL);
CREATE INDEX stoker_dependencies_child ON public.stoker_dependencies USING btree (child_id, outcome);
CREATE INDEX stoker_dependencies_parent ON public.stoker_dependencies USING btree (parent_id) WHERE (parent_id IS NOT NULL);
CREATE INDEX stoker_dependencies_reviving ON public.stoker_dependencies USING btree (id) WHERE (stale AND (outcome = 'failed'::text));
CREATE INDEX stoker_dependencies_stale ON public.stoker_dependencies USING btree (id) WHERE stale;
CREATE INDEX stoker_events_job ON public.stoker_events USING btree (job_id, id);
CREATE INDEX stoker_failure_changes_job ON public.stoker_failure_changes USING btree (job_id);
CREATE INDEX stoker_firings_schedule ON public.stoker_firings USING btree (schedule_id, id);
CREATE INDEX stoker_first_failures_expiry ON public.stoker_first_failures USING btree (expires_at);
CREATE INDEX stoker_jobs_batch ON public.stoker_jobs USING btree (batch_id, state, id) WHERE (batch_id IS NOT NULL);
CREATE INDEX stoker_jobs_causes ON public.stoker_jobs USING btree (state, task, cause, listed_at, id) WHERE ((cause IS NOT NULL) AND (state = ANY (ARRAY['failed'::text, 'scheduled'::text])));
CREATE INDEX stoker_jobs_expiring ON public.stoker_jobs USING btree (expires_at, id) WHERE ((expires_at IS NOT NULL) AND (finished_at IS NULL) AND (server_id IS NULL));
CREATE INDEX stoker_jobs_fair ON public.stoker_jobs USING btree (queue, task, handling, rank, fair_key, due_at, id) WHERE ((fair_key IS NOT NULL) AND ((state || ''::text) = 'enqueued'::text));
CREATE INDEX stoker_jobs_keyed ON public.stoker_jobs USING btree (queue, task, handling, limit_key, rank, due_at, id) WHERE ((state = 'enqueued'::text) AND (limit_key IS NOT NULL));
CREATE INDEX stoker_jobs_lanes ON public.stoker_jobs USING btree (queue, task, handling, rank, due_at, id) WHERE (state = 'enqueued'::text);
CREATE INDEX stoker_jobs_listed ON public.stoker_jobs USING btree (state, listed_at, id) WHERE (state <> 'enqueued'::text);
CREATE INDEX stoker_jobs_retrying ON public.stoker_jobs USING btree (listed_at, id) WHERE ((cause IS NOT NULL) AND (state = 'scheduled'::text));
CREATE INDEX stoker_jobs_schedule ON public.stoker_jobs USING btree (schedule_id) WHERE ((schedule_id IS NOT NULL) AND (finished_at IS NULL));
CREATE INDEX stoker_jobs_stranded ON public.stoker_jobs USING btree (batch_id, state, stranded) WHERE ((batch_id IS NOT NULL) AND (state = 'awaiting'::text));
CREATE UNIQUE INDEX stoker_jobs_unique ON public.stoker_jobs USING btree (task, unique_key) WHERE holds_key;
CREATE INDEX stoker_jobs_watched ON public.stoker_jobs USING btree (id) WHERE (watched AND (finished_at IS NOT NULL));
CREATE INDEX stoker_operations_status ON public.stoker_operations USING btree (status, created_at);
CREATE INDEX stoker_part_jobs_listed ON public.stoker_part_jobs USING btree (part, state, listed_at, id);
CREATE INDEX stoker_parts_size ON public.stoker_parts USING btree (state, task, cause, jobs, part);
CREATE INDEX stoker_permits_expiry ON public.stoker_permits USING btree (expires_at);
CREATE UNIQUE INDEX stoker_schedules_name ON public.stoker_schedules USING btree (app, name);
CREATE INDEX stoker_schedules_next ON public.stoker_schedules USING btree (app, next_at);
CREATE INDEX stoker_servers_ended ON public.stoker_servers USING btree (ended_at);
CREATE INDEX stoker_sessions_expiry ON public.stoker_sessions USING btree (expires_at);
CREATE INDEX stoker_sign_in_attempts_expiry ON public.stoker_sign_in_attempts USING btree (expires_at);
CREATE INDEX stoker_steps_timeouts ON public.stoker_steps USING btree (until, job_id) WHERE ((status = 'waiting'::text) AND (until IS NOT NULL));
CREATE UNIQUE INDEX stoker_tokens_digest ON public.stoker_tokens USING btree (digest);
CREATE TRIGGER stoker_count_delete AFTER DELETE ON public.stoker_jobs REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION public.stoker_count_delete();
CREATE TRIGGER stoker_count_insert AFTER INSERT ON public.stoker_jobs REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION public.stoker_count_insert();
CREATE TRIGGER stoker_count_update AFTER UPDATE ON public.stoker_jobs REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION public.stoker_count_update();
CREATE TRIGGER stoker_failure_delete AFTER DELETE ON public.stoker_jobs FOR EACH ROW WHEN ((old.cause IS NOT NULL)) EXECUTE FUNCTION public.stoker_failure_delete();
CREATE TRIGGER stoker_failure_update AFTER UPDATE OF state, listed_at ON public.stoker_jobs FOR EACH ROW WHEN ((COALESCE(old.cause, new.cause) IS NOT NULL)) EXECUTE FUNCTION public.stoker_failure_update();
REVOKE ALL ON FUNCTION public.stoker_failure_delete() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.stoker_failure_update() FROM PUBLIC;
