SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE TYPE public.procrastinate_job_event_type AS ENUM (
    'deferred',
    'started',
    'deferred_for_retry',
    'failed',
    'succeeded',
    'cancelled',
    'abort_requested',
    'aborted',
    'scheduled',
    'retried'
);
CREATE TYPE public.procrastinate_job_status AS ENUM (
    'todo',
    'doing',
    'succeeded',
    'failed',
    'cancelled',
    'aborting',
    'aborted'
);
CREATE TYPE public.procrastinate_job_to_defer_v1 AS (
	queue_name character varying,
	task_name character varying,
	priority integer,
	lock text,
	queueing_lock text,
	args jsonb,
	scheduled_at timestamp with time zone
);
CREATE FUNCTION public.procrastinate_cancel_job_v1(job_id bigint, abort boolean, delete_job boolean) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
BEGIN
    IF delete_job THEN
        DELETE FROM procrastinate_jobs
        WHERE id = job_id AND status = 'todo'
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        IF abort THEN
            UPDATE procrastinate_jobs
            SET abort_requested = true,
                status = CASE status
                    WHEN 'todo' THEN 'cancelled'::procrastinate_job_status ELSE status
                END
            WHERE id = job_id AND status IN ('todo', 'doing')
            RETURNING id INTO _job_id;
        ELSE
            UPDATE procrastinate_jobs
            SET status = 'cancelled'::procrastinate_job_status
            WHERE id = job_id AND status = 'todo'
            RETURNING id INTO _job_id;
        END IF;
    END IF;
    RETURN _job_id;
END;
$$;
CREATE FUNCTION public.procrastinate_defer_jobs_v1(jobs public.procrastinate_job_to_defer_v1[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    job_ids bigint[];
BEGIN
    WITH inserted_jobs AS (
        INSERT INTO procrastinate_jobs (queue_name, task_name, priority, lock, queueing_lock, args, scheduled_at)
        SELECT (job).queue_name,
               (job).task_name,
               (job).priority,
               (job).lock,
               (job).queueing_lock,
               (job).args,
               (job).scheduled_at
        FROM unnest(jobs) AS job
        RETURNING id
    )
    SELECT array_agg(id) FROM inserted_jobs INTO job_ids;
    RETURN job_ids;
END;
$$;
CREATE FUNCTION public.procrastinate_defer_periodic_job_v2(_queue_name character varying, _lock character varying, _queueing_lock character varying, _task_name character varying, _priority integer, _periodic_id character varying, _defer_timestamp bigint, _args jsonb) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
	_job_id bigint;
	_defer_id bigint;
BEGIN
    INSERT
        INTO procrastinate_periodic_defers (task_name, periodic_id, defer_timestamp)
        VALUES (_task_name, _periodic_id, _defer_timestamp)
        ON CONFLICT DO NOTHING
        RETURNING id into _defer_id;
    IF _defer_id IS NULL THEN
        RETURN NULL;
    END IF;
    UPDATE procrastinate_periodic_defers
        SET job_id = (
            SELECT COALESCE((
                SELECT unnest(procrastinate_defer_jobs_v1(
                    ARRAY[
                        ROW(
                            _queue_name,
                            _task_name,
                            _priority,
                            _lock,
                            _queueing_lock,
                            _args,
                            NULL::timestamptz
                        )
                    ]::procrastinate_job_to_defer_v1[]
                ))
            ), NULL)
        )
        WHERE id = _defer_id
        RETURNING job_id INTO _job_id;
    DELETE
        FROM procrastinate_periodic_defers
        USING (
            SELECT id
            FROM procrastinate_periodic_defers
            WHERE procrastinate_periodic_defers.task_name = _task_name
            AND procrastinate_periodic_defers.periodic_id = _periodic_id
            AND procrastinate_periodic_defers.defer_timestamp < _defer_timestamp
            ORDER BY id
            FOR UPDATE
        ) to_delete
        WHERE procrastinate_periodic_defers.id = to_delete.id;
    RETURN _job_id;
END;
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.procrastinate_jobs (
    id bigint NOT NULL,
    queue_name character varying(128) NOT NULL,
    task_name character varying(128) NOT NULL,
    priority integer DEFAULT 0 NOT NULL,
    lock text,
    queueing_lock text,
    args jsonb DEFAULT '{}'::jsonb NOT NULL,
    status public.procrastinate_job_status DEFAULT 'todo'::public.procrastinate_job_status NOT NULL,
    scheduled_at timestamp with time zone,
    attempts integer DEFAULT 0 NOT NULL,
    abort_requested boolean DEFAULT false NOT NULL,
    worker_id bigint,
    CONSTRAINT check_not_todo_abort_requested CHECK ((NOT ((status = 'todo'::public.procrastinate_job_status) AND (abort_requested = true))))
);
CREATE FUNCTION public.procrastinate_fetch_job_v2(target_queue_names character varying[], p_worker_id bigint) RETURNS public.procrastinate_jobs
    LANGUAGE plpgsql
    AS $$
DECLARE
	found_jobs procrastinate_jobs;
BEGIN
    WITH candidate AS (
        SELECT jobs.*
            FROM procrastinate_jobs AS jobs
            WHERE
                -- reject the job if its lock has earlier or higher priority jobs
                NOT EXISTS (
                    SELECT 1
                        FROM procrastinate_jobs AS other_jobs
                        WHERE
                            jobs.lock IS NOT NULL
                            AND other_jobs.lock = jobs.lock
                            AND (
                                -- job with same lock is already running
                                other_jobs.status = 'doing'
                                OR
                                -- job with same lock is waiting and has higher priority (or same priority but was queued first)
                                (
                                    other_jobs.status = 'todo'
                                    AND (
                                        other_jobs.priority > jobs.priority
                                        OR (
                                        other_jobs.priority = jobs.priority
                                        AND other_jobs.id < jobs.id
                                        )
                                    )
                                )
                            )
                )
                AND jobs.status = 'todo'
                AND (target_queue_names IS NULL OR jobs.queue_name = ANY( target_queue_names ))
                AND (jobs.scheduled_at IS NULL OR jobs.scheduled_at <= now())
            ORDER BY jobs.priority DESC, jobs.id ASC LIMIT 1
            FOR UPDATE OF jobs SKIP LOCKED
    )
    UPDATE procrastinate_jobs
        SET status = 'doing', worker_id = p_worker_id
        FROM candidate
        WHERE procrastinate_jobs.id = candidate.id
        RETURNING procrastinate_jobs.* INTO found_jobs;
 RETURN found_jobs;
END;
$$;
CREATE FUNCTION public.procrastinate_finish_job_v1(job_id bigint, end_status public.procrastinate_job_status, delete_job boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
BEGIN
    IF end_status NOT IN ('succeeded', 'failed', 'aborted') THEN
        RAISE 'End status should be either "succeeded", "failed" or "aborted" (job id: %)', job_id;
    END IF;
    IF delete_job THEN
        DELETE FROM procrastinate_jobs
        WHERE id = job_id AND status IN ('todo', 'doing')
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = end_status,
            abort_requested = false,
            attempts = CASE status
                WHEN 'doing' THEN attempts + 1 ELSE attempts
            END
        WHERE id = job_id AND status IN ('todo', 'doing')
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or not in "doing" or "todo" status (job id: %)', job_id;
    END IF;
END;
$$;
CREATE FUNCTION public.procrastinate_notify_queue_abort_job_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    payload TEXT;
BEGIN
    SELECT json_build_object('type', 'abort_job_requested', 'job_id', NEW.id)::text INTO payload;
	PERFORM pg_notify('procrastinate_queue_v1#' || NEW.queue_name, payload);
	PERFORM pg_notify('procrastinate_any_queue_v1', payload);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_notify_queue_job_inserted_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    payload TEXT;
BEGIN
    SELECT json_build_object('type', 'job_inserted', 'job_id', NEW.id)::text INTO payload;
	PERFORM pg_notify('procrastinate_queue_v1#' || NEW.queue_name, payload);
	PERFORM pg_notify('procrastinate_any_queue_v1', payload);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_prune_stalled_workers_v1(seconds_since_heartbeat double precision) RETURNS TABLE(worker_id bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN QUERY
    DELETE FROM procrastinate_workers
    WHERE last_heartbeat < NOW() - (seconds_since_heartbeat || 'SECOND')::INTERVAL
    RETURNING procrastinate_workers.id;
END;
$$;
CREATE FUNCTION public.procrastinate_register_worker_v1() RETURNS TABLE(worker_id bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN QUERY
    INSERT INTO procrastinate_workers DEFAULT VALUES
    RETURNING procrastinate_workers.id;
END;
$$;
CREATE FUNCTION public.procrastinate_retry_job_v1(job_id bigint, retry_at timestamp with time zone, new_priority integer, new_queue_name character varying, new_lock character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
    _abort_requested boolean;
BEGIN
    SELECT abort_requested FROM procrastinate_jobs
    WHERE id = job_id AND status = 'doing'
    FOR UPDATE
    INTO _abort_requested;
    IF _abort_requested THEN
        UPDATE procrastinate_jobs
        SET status = 'failed'::procrastinate_job_status
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = 'todo'::procrastinate_job_status,
            attempts = attempts + 1,
            scheduled_at = retry_at,
            priority = COALESCE(new_priority, priority),
            queue_name = COALESCE(new_queue_name, queue_name),
            lock = COALESCE(new_lock, lock)
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or not in "doing" status (job id: %)', job_id;
    END IF;
END;
$$;
CREATE FUNCTION public.procrastinate_retry_job_v2(job_id bigint, retry_at timestamp with time zone, new_priority integer, new_queue_name character varying, new_lock character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
    _abort_requested boolean;
    _current_status procrastinate_job_status;
BEGIN
    SELECT status, abort_requested FROM procrastinate_jobs
    WHERE id = job_id AND status IN ('doing', 'failed')
    FOR UPDATE
    INTO _current_status, _abort_requested;
    IF _current_status = 'doing' AND _abort_requested THEN
        UPDATE procrastinate_jobs
        SET status = 'failed'::procrastinate_job_status
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = 'todo'::procrastinate_job_status,
            attempts = attempts + 1,
            scheduled_at = retry_at,
            priority = COALESCE(new_priority, priority),
            queue_name = COALESCE(new_queue_name, queue_name),
            lock = COALESCE(new_lock, lock)
        WHERE id = job_id AND status IN ('doing', 'failed')
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or has an invalid status to retry (job id: %)', job_id;
    END IF;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_abort_requested_events_procedure_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type)
        VALUES (NEW.id, 'abort_requested'::procrastinate_job_event_type);
    RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_function_scheduled_events_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type, at)
        VALUES (NEW.id, 'scheduled'::procrastinate_job_event_type, NEW.scheduled_at);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_function_status_events_insert_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type)
        VALUES (NEW.id, 'deferred'::procrastinate_job_event_type);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_function_status_events_update_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH t AS (
        SELECT CASE
            WHEN OLD.status = 'todo'::procrastinate_job_status
                AND NEW.status = 'doing'::procrastinate_job_status
                THEN 'started'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'todo'::procrastinate_job_status
                THEN 'deferred_for_retry'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'failed'::procrastinate_job_status
                THEN 'failed'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'succeeded'::procrastinate_job_status
                THEN 'succeeded'::procrastinate_job_event_type
            WHEN OLD.status = 'todo'::procrastinate_job_status
                AND (
                    NEW.status = 'cancelled'::procrastinate_job_status
                    OR NEW.status = 'failed'::procrastinate_job_status
                    OR NEW.status = 'succeeded'::procrastinate_job_status
                )
                THEN 'cancelled'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'aborted'::procrastinate_job_status
                THEN 'aborted'::procrastinate_job_event_type
            WHEN OLD.status = 'failed'::procrastinate_job_status
                AND NEW.status = 'todo'::procrastinate_job_status
                THEN 'retried'::procrastinate_job_event_type
            ELSE NULL
        END as event_type
    )
    INSERT INTO procrastinate_events(job_id, type)
        SELECT NEW.id, t.event_type
        FROM t
        WHERE t.event_type IS NOT NULL;
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_unlink_periodic_defers_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE procrastinate_periodic_defers
    SET job_id = NULL
    WHERE job_id = OLD.id;
    RETURN OLD;
END;
$$;
CREATE FUNCTION public.procrastinate_unregister_worker_v1(worker_id bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM procrastinate_workers
    WHERE id = worker_id;
END;
$$;
CREATE FUNCTION public.procrastinate_update_heartbeat_v1(worker_id bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE procrastinate_workers
    SET last_heartbeat = NOW()
    WHERE id = worker_id;
END;
$$;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.bans (
    id bigint NOT NULL,
    family_key text NOT NULL,
    target_key text NOT NULL,
    config json NOT NULL,
    detail text NOT NULL,
    run_id bigint NOT NULL,
    created_at timestamp with time zone NOT NULL
);
CREATE SEQUENCE public.bans_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.bans_id_seq OWNED BY public.bans.id;
CREATE TABLE public.champion_events (
    id bigint NOT NULL,
    champion_id bigint NOT NULL,
    run_id bigint,
    kind text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    config json NOT NULL,
    default_config json NOT NULL,
    time_us double precision NOT NULL,
    default_time_us double precision,
    vendor_time_us double precision,
    host_time_us double precision,
    vendor_host_time_us double precision,
    min_bytes bigint,
    samples_us json NOT NULL,
    verdict json NOT NULL,
    pipe_utilisation json,
    note text,
    method text,
    min_rows bigint DEFAULT 0 NOT NULL,
    max_rows bigint DEFAULT 0 NOT NULL
);
CREATE SEQUENCE public.champion_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.champion_events_id_seq OWNED BY public.champion_events.id;
CREATE TABLE public.champion_removals (
    chip text NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE public.champions (
    id bigint NOT NULL,
    workload_key text NOT NULL,
    op text NOT NULL,
    dtype text NOT NULL,
    row_count bigint NOT NULL,
    width bigint NOT NULL,
    attrs json NOT NULL,
    target_key text NOT NULL,
    chip text NOT NULL,
    triton text NOT NULL,
    cann text,
    compiler text,
    kernel_hash text NOT NULL,
    source text NOT NULL,
    family_key text NOT NULL,
    revision bigint NOT NULL,
    run_id bigint,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    config json NOT NULL,
    default_config json NOT NULL,
    time_us double precision NOT NULL,
    default_time_us double precision,
    vendor_time_us double precision,
    host_time_us double precision,
    vendor_host_time_us double precision,
    min_bytes bigint,
    samples_us json NOT NULL,
    verdict json NOT NULL,
    pipe_utilisation json,
    pinned boolean DEFAULT false NOT NULL,
    retired boolean DEFAULT false NOT NULL,
    method text,
    min_rows bigint DEFAULT 0 NOT NULL,
    max_rows bigint DEFAULT 0 NOT NULL
);
CREATE SEQUENCE public.champions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.champions_id_seq OWNED BY public.champions.id;
CREATE TABLE public.chip_revisions (
    chip text NOT NULL,
    revision bigint NOT NULL,
    changed_at timestamp with time zone NOT NULL
);
CREATE TABLE public.config_failures (
    id bigint NOT NULL,
    chip text NOT NULL,
    workload_key text NOT NULL,
    op text NOT NULL,
    dtype text NOT NULL,
    config_hash text NOT NULL,
    reason text NOT NULL,
    row_count bigint NOT NULL,
    width bigint NOT NULL,
    reports bigint NOT NULL,
    attrs json NOT NULL,
    config json NOT NULL,
    first_seen_at timestamp with time zone NOT NULL,
    last_seen_at timestamp with time zone NOT NULL
);
CREATE SEQUENCE public.config_failures_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.config_failures_id_seq OWNED BY public.config_failures.id;
CREATE TABLE public.demand (
    id bigint NOT NULL,
    chip text NOT NULL,
    workload_key text NOT NULL,
    op text NOT NULL,
    dtype text NOT NULL,
    row_count bigint NOT NULL,
    width bigint NOT NULL,
    calls bigint NOT NULL,
    profiled_calls bigint NOT NULL,
    attrs json NOT NULL,
    profiled_us double precision NOT NULL,
    nominal_us double precision NOT NULL,
    first_seen_at timestamp with time zone NOT NULL,
    last_seen_at timestamp with time zone NOT NULL,
    model text,
    triton text,
    cann text,
    compiler text,
    kernel_hash text,
    ran text,
    why text,
    origin_key text DEFAULT ''::text NOT NULL,
    log_weight double precision DEFAULT '0'::double precision NOT NULL
);
CREATE SEQUENCE public.demand_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.demand_id_seq OWNED BY public.demand.id;
CREATE TABLE public.demand_imports (
    id bigint NOT NULL,
    fingerprint text NOT NULL,
    chip text NOT NULL,
    name text NOT NULL,
    created_at timestamp with time zone NOT NULL
);
CREATE SEQUENCE public.demand_imports_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.demand_imports_id_seq OWNED BY public.demand_imports.id;
CREATE TABLE public.demand_senders (
    sender text NOT NULL,
    sequence bigint NOT NULL,
    last_seen_at timestamp with time zone NOT NULL
);
CREATE TABLE public.expiry_starts (
    chip text NOT NULL,
    started_at timestamp with time zone NOT NULL
);
CREATE TABLE public.jobs (
    id bigint NOT NULL,
    chip text NOT NULL,
    backend text NOT NULL,
    merge_key text NOT NULL,
    status text NOT NULL,
    toolchain json NOT NULL,
    workload_key text,
    op text,
    dtype text,
    error text,
    row_count bigint,
    width bigint,
    attrs json,
    progress json,
    result json,
    nightly_id bigint,
    worker_id bigint,
    trials integer NOT NULL,
    submissions integer NOT NULL,
    attempts integer NOT NULL,
    failures integer NOT NULL,
    time_budget double precision,
    fresh boolean NOT NULL,
    created_at timestamp with time zone NOT NULL,
    not_before timestamp with time zone,
    started_at timestamp with time zone,
    ended_at timestamp with time zone,
    method text,
    broken_worker_id bigint,
    min_rows bigint
);
CREATE SEQUENCE public.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.jobs_id_seq OWNED BY public.jobs.id;
CREATE TABLE public.nightly_runs (
    id bigint NOT NULL,
    chip text NOT NULL,
    backend text NOT NULL,
    source text NOT NULL,
    status text NOT NULL,
    toolchain json NOT NULL,
    budget_seconds double precision NOT NULL,
    step_seconds double precision NOT NULL,
    used_seconds double precision NOT NULL,
    trials integer NOT NULL,
    error text,
    webhook text,
    report json,
    started_at timestamp with time zone NOT NULL,
    scheduled_for timestamp with time zone,
    ended_at timestamp with time zone,
    worker_id bigint
);
CREATE SEQUENCE public.nightly_runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.nightly_runs_id_seq OWNED BY public.nightly_runs.id;
CREATE TABLE public.nightly_steps (
    id bigint NOT NULL,
    nightly_id bigint NOT NULL,
    workload_key text NOT NULL,
    op text NOT NULL,
    dtype text NOT NULL,
    reason text NOT NULL,
    detail text NOT NULL,
    status text NOT NULL,
    row_count bigint NOT NULL,
    width bigint NOT NULL,
    attrs json NOT NULL,
    stage integer NOT NULL,
    job_id bigint,
    seconds double precision NOT NULL,
    result json,
    error text,
    started_at timestamp with time zone,
    worker_id bigint,
    broken_worker_id bigint,
    failures integer DEFAULT 0 NOT NULL,
    other_rows json
);
CREATE SEQUENCE public.nightly_steps_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.nightly_steps_id_seq OWNED BY public.nightly_steps.id;
CREATE TABLE public.procrastinate_events (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    type public.procrastinate_job_event_type,
    at timestamp with time zone DEFAULT now()
);
CREATE SEQUENCE public.procrastinate_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.procrastinate_events_id_seq OWNED BY public.procrastinate_events.id;
CREATE SEQUENCE public.procrastinate_jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.procrastinate_jobs_id_seq OWNED BY public.procrastinate_jobs.id;
CREATE TABLE public.procrastinate_periodic_defers (
    id bigint NOT NULL,
    task_name character varying(128) NOT NULL,
    defer_timestamp bigint,
    job_id bigint,
    periodic_id character varying(128) DEFAULT ''::character varying NOT NULL
);
CREATE SEQUENCE public.procrastinate_periodic_defers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.procrastinate_periodic_defers_id_seq OWNED BY public.procrastinate_periodic_defers.id;
CREATE TABLE public.procrastinate_tiletune_migrations (
    name text NOT NULL
);
CREATE TABLE public.procrastinate_workers (
    id bigint NOT NULL,
    last_heartbeat timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.procrastinate_workers ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.procrastinate_workers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.recorded_calls (
    id bigint NOT NULL,
    workload_key text NOT NULL,
    op text NOT NULL,
    dtype text NOT NULL,
    row_count bigint NOT NULL,
    width bigint NOT NULL,
    attrs json NOT NULL,
    description text NOT NULL,
    created_at timestamp with time zone NOT NULL
);
CREATE SEQUENCE public.recorded_calls_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.recorded_calls_id_seq OWNED BY public.recorded_calls.id;
CREATE TABLE public.regressions (
    id bigint NOT NULL,
    workload_key text NOT NULL,
    op text NOT NULL,
    dtype text NOT NULL,
    chip text NOT NULL,
    source text NOT NULL,
    row_count bigint NOT NULL,
    width bigint NOT NULL,
    attrs json NOT NULL,
    config json NOT NULL,
    baseline_target json NOT NULL,
    target json NOT NULL,
    champion_id bigint NOT NULL,
    nightly_id bigint,
    baseline_us double precision NOT NULL,
    margin double precision NOT NULL,
    time_us double precision NOT NULL,
    latest_us double precision NOT NULL,
    resolution text,
    opened_at timestamp with time zone NOT NULL,
    tuned_at timestamp with time zone,
    closed_at timestamp with time zone,
    method text,
    latest_config json,
    unjudged integer DEFAULT 0 NOT NULL
);
CREATE SEQUENCE public.regressions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.regressions_id_seq OWNED BY public.regressions.id;
CREATE TABLE public.runs (
    id bigint NOT NULL,
    workload_key text NOT NULL,
    op text NOT NULL,
    dtype text NOT NULL,
    row_count bigint NOT NULL,
    width bigint NOT NULL,
    attrs json NOT NULL,
    target_key text NOT NULL,
    chip text NOT NULL,
    triton text NOT NULL,
    cann text,
    compiler text,
    kernel_hash text NOT NULL,
    source text NOT NULL,
    status text NOT NULL,
    host text NOT NULL,
    pid integer NOT NULL,
    budget bigint NOT NULL,
    trial_count bigint NOT NULL,
    start_revision bigint NOT NULL,
    started_at timestamp with time zone NOT NULL,
    alive_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone,
    versions json NOT NULL,
    counts json,
    error text,
    method text,
    fresh boolean DEFAULT false NOT NULL,
    worker_id bigint
);
CREATE SEQUENCE public.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.runs_id_seq OWNED BY public.runs.id;
CREATE TABLE public.trials (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    phase text NOT NULL,
    time_us double precision,
    cause text,
    detail text,
    config json NOT NULL,
    samples_us json NOT NULL,
    verdict json NOT NULL,
    created_at timestamp with time zone NOT NULL
);
CREATE SEQUENCE public.trials_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.trials_id_seq OWNED BY public.trials.id;
CREATE TABLE public.workers (
    id bigint NOT NULL,
    chip text NOT NULL,
    backend text NOT NULL,
    source text NOT NULL,
    host text NOT NULL,
    state text NOT NULL,
    toolchain json NOT NULL,
    pid integer NOT NULL,
    faults integer NOT NULL,
    device integer,
    schedule text,
    last_fault text,
    started_at timestamp with time zone NOT NULL,
    alive_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    in_pool boolean DEFAULT true NOT NULL
);
CREATE SEQUENCE public.workers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.workers_id_seq OWNED BY public.workers.id;
ALTER TABLE ONLY public.bans ALTER COLUMN id SET DEFAULT nextval('public.bans_id_seq'::regclass);
ALTER TABLE ONLY public.champion_events ALTER COLUMN id SET DEFAULT nextval('public.champion_events_id_seq'::regclass);
ALTER TABLE ONLY public.champions ALTER COLUMN id SET DEFAULT nextval('public.champions_id_seq'::regclass);
ALTER TABLE ONLY public.config_failures ALTER COLUMN id SET DEFAULT nextval('public.config_failures_id_seq'::regclass);
ALTER TABLE ONLY public.demand ALTER COLUMN id SET DEFAULT nextval('public.demand_id_seq'::regclass);
ALTER TABLE ONLY public.demand_imports ALTER COLUMN id SET DEFAULT nextval('public.demand_imports_id_seq'::regclass);
ALTER TABLE ONLY public.jobs ALTER COLUMN id SET DEFAULT nextval('public.jobs_id_seq'::regclass);
ALTER TABLE ONLY public.nightly_runs ALTER COLUMN id SET DEFAULT nextval('public.nightly_runs_id_seq'::regclass);
ALTER TABLE ONLY public.nightly_steps ALTER COLUMN id SET DEFAULT nextval('public.nightly_steps_id_seq'::regclass);
ALTER TABLE ONLY public.procrastinate_events ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_events_id_seq'::regclass);
ALTER TABLE ONLY public.procrastinate_jobs ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_jobs_id_seq'::regclass);
ALTER TABLE ONLY public.procrastinate_periodic_defers ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_periodic_defers_id_seq'::regclass);
ALTER TABLE ONLY public.recorded_calls ALTER COLUMN id SET DEFAULT nextval('public.recorded_calls_id_seq'::regclass);
ALTER TABLE ONLY public.regressions ALTER COLUMN id SET DEFAULT nextval('public.regressions_id_seq'::regclass);
ALTER TABLE ONLY public.runs ALTER COLUMN id SET DEFAULT nextval('public.runs_id_seq'::regclass);
ALTER TABLE ONLY public.trials ALTER COLUMN id SET DEFAULT nextval('public.trials_id_seq'::regclass);
ALTER TABLE ONLY public.workers ALTER COLUMN id SET DEFAULT nextval('public.workers_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('0013');
INSERT INTO public.bans VALUES (1, 'rms_norm fp16 Mx512', '["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 'y differs (on 64x512)', 4, '2027-01-02 20:00:34.891027+08');
INSERT INTO public.champion_events VALUES (1, 1, 1, 'promoted', '2027-01-02 20:00:34.862318+08', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 10, 20, 12.5, 40, 9, 8589934592, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', '{"vector":0.5}', NULL, 'op', 1, 1000000000);
INSERT INTO public.champion_events VALUES (2, 1, 2, 'promoted', '2027-01-02 20:00:34.871729+08', '{"variant":"whole_row","BT":8,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 0.3333333333333333, 20, 12.5, 40, 9, 8589934592, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', '{"vector":0.5}', NULL, 'op', 1, 1000000000);
INSERT INTO public.champion_events VALUES (3, 1, 1, 'rolled_back', '2027-01-02 20:00:34.878062+08', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 10, 20, 12.5, 40, 9, 8589934592, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', '{"vector":0.5}', 'slower inside the model', 'op', 1, 1000000000);
INSERT INTO public.champion_events VALUES (4, 4, 3, 'promoted', '2027-01-02 20:00:34.885192+08', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 10, 20, NULL, NULL, NULL, NULL, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', NULL, NULL, 'op', 1, 1000000000);
INSERT INTO public.champion_events VALUES (5, 4, 3, 'retired', '2027-01-02 20:00:34.893218+08', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 10, 20, NULL, NULL, NULL, NULL, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', NULL, 'run 4, on 64x512: wrong_output: y differs', 'op', 1, 1000000000);
INSERT INTO public.champion_events VALUES (6, 6, 5, 'promoted', '2027-01-02 20:00:34.898956+08', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 10, 20, NULL, NULL, NULL, NULL, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', NULL, NULL, 'op', 1, 1000000000);
INSERT INTO public.champion_events VALUES (7, 7, 6, 'promoted', '2027-01-02 20:00:34.904678+08', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 10, 20, NULL, NULL, NULL, NULL, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', NULL, NULL, NULL, 1, 1000000000);
INSERT INTO public.champion_events VALUES (8, 8, 7, 'promoted', '2027-01-02 20:00:34.910088+08', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 10, 20, NULL, NULL, NULL, NULL, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', NULL, NULL, NULL, 1, 1000000000);
INSERT INTO public.champion_events VALUES (9, 9, 9, 'promoted', '2027-01-02 20:00:40.264141+08', '{"BT":4}', '{"BT":1}', 4.18, 8.22, NULL, NULL, NULL, 131072, '{"champion":[4.18],"default":[8.22]}', '{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"1d8a116c424221c2"}', NULL, NULL, NULL, 128, 512);
INSERT INTO public.champion_events VALUES (10, 10, 10, 'promoted', '2027-01-02 20:00:40.459279+08', '{"BT":4}', '{"BT":1}', 4.18, 8.22, NULL, NULL, NULL, 131072, '{"champion":[4.18],"default":[8.22]}', '{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"11dfde93d77f3a42"}', NULL, NULL, NULL, 128, 256);
INSERT INTO public.champion_events VALUES (11, 9, 11, 'pinned', '2027-01-02 20:00:43.971939+08', '{"BT":2}', '{"BT":1}', 5.17, 8.22, NULL, NULL, NULL, 131072, '{"champion":[5.17],"default":[8.22]}', '{"rejection":null,"ub_bytes":1024,"multibuffer":false,"scalar_fallback":false,"code_hash":"204063b8bb2331be"}', NULL, NULL, NULL, 147, 256);
INSERT INTO public.champion_events VALUES (12, 9, 9, 'rolled_back', '2027-01-02 20:00:45.213101+08', '{"BT":4}', '{"BT":1}', 4.18, 8.22, NULL, NULL, NULL, 131072, '{"champion":[4.18],"default":[8.22]}', '{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"1d8a116c424221c2"}', NULL, 'slower inside the model', NULL, 128, 512);
INSERT INTO public.champion_removals VALUES ('Ascend910_9382', 12);
INSERT INTO public.champions VALUES (1, 'rms_norm fp16 64x256', 'rms_norm', 'fp16', 64, 256, '{}', '["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]', 'Ascend910_9382', '3.2.0', '8.5.0', NULL, '0123456789abcdef', 'msprof', 'rms_norm fp16 Mx256', 3, 1, '2027-01-02 20:00:34.862318+08', '2027-01-02 20:00:34.878062+08', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 10, 20, 12.5, 40, 9, 8589934592, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', '{"vector":0.5}', true, false, 'op', 1, 1000000000);
INSERT INTO public.champions VALUES (4, 'rms_norm fp16 64x512', 'rms_norm', 'fp16', 64, 512, '{}', '["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]', 'Ascend910_9382', '3.2.0', '8.5.0', NULL, '0123456789abcdef', 'msprof', 'rms_norm fp16 Mx512', 5, 3, '2027-01-02 20:00:34.885192+08', '2027-01-02 20:00:34.893218+08', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 10, 20, NULL, NULL, NULL, NULL, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', NULL, false, true, 'op', 1, 1000000000);
INSERT INTO public.champions VALUES (6, 'rms_norm fp16 64x1024', 'rms_norm', 'fp16', 64, 1024, '{}', '["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]', 'Ascend910_9382', '3.2.0', '8.5.0', NULL, '0123456789abcdef', 'msprof', 'rms_norm fp16 Mx1024', 6, 5, '2027-01-02 20:00:34.898956+08', '2027-01-02 20:00:34.898956+08', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 10, 20, NULL, NULL, NULL, NULL, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', NULL, false, false, 'op', 1, 1000000000);
INSERT INTO public.champions VALUES (7, 'rms_norm fp16 64x1024', 'rms_norm', 'fp16', 64, 1024, '{}', '["Ascend910_9382", "3.2.0", null, null, "0123456789abcdef"]', 'Ascend910_9382', '3.2.0', NULL, NULL, '0123456789abcdef', 'estimate', 'rms_norm fp16 Mx1024', 7, 6, '2027-01-02 20:00:34.904678+08', '2027-01-02 20:00:34.904678+08', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 10, 20, NULL, NULL, NULL, NULL, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', NULL, false, false, NULL, 1, 1000000000);
INSERT INTO public.champions VALUES (8, 'rms_norm fp16 64x1024', 'rms_norm', 'fp16', 64, 1024, '{}', '["NVIDIA H100", "3.2.0", null, null, "0123456789abcdef"]', 'NVIDIA H100', '3.2.0', NULL, NULL, '0123456789abcdef', 'cuda', 'rms_norm fp16 Mx1024', 1, 7, '2027-01-02 20:00:34.910088+08', '2027-01-02 20:00:34.910088+08', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 10, 20, NULL, NULL, NULL, NULL, '{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', NULL, false, false, NULL, 1, 1000000000);
INSERT INTO public.champions VALUES (10, 'shift fp32 256x128', 'shift', 'fp32', 256, 128, '{}', '["Ascend910_9382", "3.2.0", null, "ascendnpu-ir 1.2.0", "1ac3e0064d970cb4"]', 'Ascend910_9382', '3.2.0', NULL, 'ascendnpu-ir 1.2.0', '1ac3e0064d970cb4', 'estimate', 'shift fp32 Mx128', 9, 10, '2027-01-02 20:00:40.459279+08', '2027-01-02 20:00:40.459279+08', '{"BT":4}', '{"BT":1}', 4.18, 8.22, NULL, NULL, NULL, 131072, '{"champion":[4.18],"default":[8.22]}', '{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"11dfde93d77f3a42"}', NULL, false, false, NULL, 128, 256);
INSERT INTO public.champions VALUES (9, 'scale fp32 256x128', 'scale', 'fp32', 256, 128, '{}', '["Ascend910_9382", "3.2.0", null, "ascendnpu-ir 1.2.0", "52f6d3a239726546"]', 'Ascend910_9382', '3.2.0', NULL, 'ascendnpu-ir 1.2.0', '52f6d3a239726546', 'estimate', 'scale fp32 Mx128', 11, 9, '2027-01-02 20:00:40.264141+08', '2027-01-02 20:00:45.213101+08', '{"BT":4}', '{"BT":1}', 4.18, 8.22, NULL, NULL, NULL, 131072, '{"champion":[4.18],"default":[8.22]}', '{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"1d8a116c424221c2"}', NULL, true, false, NULL, 128, 512);
INSERT INTO public.chip_revisions VALUES ('NVIDIA H100', 1, '2027-01-02 20:00:34.909325+08');
INSERT INTO public.chip_revisions VALUES ('Ascend910_9382', 12, '2027-01-02 20:00:45.423871+08');
INSERT INTO public.config_failures VALUES (1, 'Ascend910_9382', 'rms_norm fp16 64x1024', 'rms_norm', 'fp16', '8cc37d509582a4c744eff9e3383c6cee04d7377196981fc1a1c853780dbfb2fd', 'does not compile', 64, 1024, 1, '{}', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '2027-01-02 20:00:34.913989+08', '2027-01-02 20:00:34.913989+08');
INSERT INTO public.demand VALUES (1, 'Ascend910_9382', 'rms_norm fp16 64x1024', 'rms_norm', 'fp16', 64, 1024, 1099511627776, 0, '{}', 0, 2.262144, '2027-01-02 20:00:34.91626+08', '2027-01-02 20:00:34.91626+08', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '', 7243.561463702472);
INSERT INTO public.demand VALUES (2, 'Ascend910_9382', 'softmax fp32 8x128', 'softmax', 'fp32', 8, 128, 9, 9, '{}', 81.5, 2.008192, '2027-01-02 20:00:34.921021+08', '2027-01-02 20:00:34.921021+08', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '', 7218.032801076768);
INSERT INTO public.demand VALUES (3, 'Ascend910_9382', 'scale fp32 256x128', 'scale', 'fp32', 256, 128, 7, 0, '{}', 0, 2.262144, '2027-01-02 20:00:45.410928+08', '2027-01-02 20:00:45.410928+08', 'a-model', NULL, NULL, NULL, NULL, 'estimate', NULL, '4700c8c5ee042043cca5747d69e1e353', 7217.781528725911);
INSERT INTO public.demand_imports VALUES (1, 'digest', 'Ascend910_9382', 'op_summary.csv', '2027-01-02 20:00:34.919866+08');
INSERT INTO public.demand_senders VALUES ('a-sender', 1, '2027-01-02 20:00:45.407186+08');
INSERT INTO public.jobs VALUES (4, 'Ascend910_9382', 'msprof', '2b1ffa8082977b7594e7442e34267c5c0453742a53dfd9352e1af8ade879150a', 'waiting', '{"cann":"9.0.0"}', 'softmax fp32 8x128', 'softmax', 'fp32', NULL, 8, 128, '{}', NULL, NULL, NULL, NULL, 30, 1, 0, 0, 600, false, '2027-01-02 20:00:35.023986+08', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.jobs VALUES (1, 'Ascend910_9382', 'msprof', '64f26880daa72a3b6a362eed1b239c53be444c354c3aeac6e7ede4a865440d93', 'succeeded', '{"cann":"9.0.0"}', 'rms_norm fp16 64x1024', 'rms_norm', 'fp16', NULL, 64, 1024, '{}', NULL, '{"op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"source":"msprof","method":"op","config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"time_us":10.0,"default_time_us":20.0,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null,"min_rows":1,"max_rows":1000000000}', NULL, 1, 30, 1, 1, 0, 600, false, '2027-01-02 20:00:35.015097+08', NULL, '2027-01-02 20:00:35.031109+08', '2027-01-02 20:00:35.033689+08', NULL, NULL, NULL);
INSERT INTO public.jobs VALUES (2, 'Ascend910_9382', 'msprof', 'c5d4ea079f36c2da2446968dce75c437847e63e5c9219b7cf2d68684a2c4033a', 'waiting', '{"cann":"9.0.0"}', 'rms_norm fp16 64x256', 'rms_norm', 'fp16', 'the device does not answer', 64, 256, '{}', NULL, NULL, NULL, 2, 30, 1, 1, 1, 600, false, '2027-01-02 20:00:35.019708+08', '2027-01-02 20:01:05.038483+08', '2027-01-02 20:00:35.037288+08', NULL, NULL, NULL, NULL);
INSERT INTO public.jobs VALUES (3, 'Ascend910_9382', 'msprof', '8aa2cdbfe4ed9961abc1633e5a3ea299e86deb0a9c440c7187a52312fe29563c', 'running', '{"cann":"9.0.0"}', 'rms_norm fp16 64x512', 'rms_norm', 'fp16', NULL, 64, 512, '{}', '{"stage":"search","measured":2}', NULL, NULL, 2, 30, 1, 1, 0, 600, false, '2027-01-02 20:00:35.021844+08', NULL, '2027-01-02 20:00:35.042131+08', NULL, NULL, NULL, NULL);
INSERT INTO public.jobs VALUES (5, 'Ascend910_9382', 'msprof', 'd7199b021ed583dda0470809bec9035c4e9f35926807c68ab75b52243c2defaf', 'running', '{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"stage":"retime","workload":"rms_norm fp16 64x1024"}', NULL, 2, 1, 30, 1, 1, 0, NULL, false, '2027-01-02 20:00:35.048487+08', NULL, '2027-01-02 20:00:35.055692+08', NULL, NULL, NULL, NULL);
INSERT INTO public.jobs VALUES (6, 'Ascend910_9382', 'offline', 'f24b235a1ee58f8e72e88f90b77a87b0fb759f27fc992fbbce6c16f28e591496', 'waiting', '{}', 'scale fp32 1024x128', 'scale', 'fp32', NULL, 1024, 128, '{}', NULL, NULL, NULL, NULL, 3, 1, 0, 0, NULL, false, '2027-01-02 20:00:45.421987+08', NULL, NULL, NULL, NULL, NULL, 600);
INSERT INTO public.nightly_runs VALUES (1, 'Ascend910_9382', 'msprof', 'msprof', 'finished', '{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}', 7200, 900, 60, 30, NULL, 'delivered', '{"version":1,"id":1,"chip":"Ascend910_9382","backend":"msprof","source":"msprof","toolchain":{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"},"methods":["op"],"status":"finished","error":null,"exit_status":3,"text":"Nightly run 1 on Ascend910_9382 (msprof op) finished: 0 timed again, 1 tuned, 0 failed, 1 deferred. Open regressions: 1.","started_at":"2027-01-02T12:00:34.924327+00:00","budget_seconds":7200.0,"used_seconds":60.0,"counts":{"retime":{"done":0,"failed":0,"skipped":0,"deferred":0},"regression":{"done":1,"failed":0,"skipped":0,"deferred":0},"changed":{"done":0,"failed":0,"skipped":0,"deferred":0},"unfinished":{"done":0,"failed":0,"skipped":0,"deferred":0},"demand":{"done":0,"failed":0,"skipped":0,"deferred":0},"suite":{"done":0,"failed":0,"skipped":0,"deferred":1}},"regressions":[{"workload":"rms_norm fp16 64x1024","op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"id":1,"source":"msprof","champion_id":6,"nightly_id":1,"baseline_us":10.0,"time_us":12.0,"latest_us":12.0,"slowdown":0.19999999999999996,"margin":0.03,"change":"CANN 8.5.0 -> 9.0.0, compiler none -> bishengir 1.1.0","resolution":null,"method":"op","chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0","kernel_hash":"0123456789abcdef"},"baseline_target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"opened_at":"2027-01-02T12:00:34.929466+00:00","tuned_at":null,"closed_at":null},{"workload":"rms_norm fp16 64x256","op":"rms_norm","dtype":"fp16","shape":[64,256],"attrs":{},"id":2,"source":"msprof","champion_id":1,"nightly_id":1,"baseline_us":10.0,"time_us":11.0,"latest_us":11.5,"slowdown":0.10000000000000009,"margin":0.03,"change":null,"resolution":"accepted","method":"op","chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"baseline_target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"opened_at":"2027-01-02T12:00:34.931704+00:00","tuned_at":"2027-01-02T12:00:34.934190+00:00","closed_at":"2027-01-02T12:00:34.934929+00:00"}],"tuned":[{"reason":"regression","workload":"rms_norm fp16 64x1024","op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"other_rows":[],"detail":"","status":"done","result":{"op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"source":"msprof","method":"op","config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"time_us":10.0,"default_time_us":20.0,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null,"min_rows":1,"max_rows":1000000000,"raced":true},"error":null,"seconds":60.0}],"other_toolchains":[],"left_out":[],"problems":[]}', '2027-01-02 20:00:34.924327+08', NULL, '2027-01-02 20:00:34.959486+08', NULL);
INSERT INTO public.nightly_runs VALUES (2, 'Ascend910_9382', 'msprof', 'msprof', 'running', '{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}', 7200, 900, 5.5, 30, NULL, NULL, NULL, '2027-01-02 20:00:35.045283+08', '2027-01-02 20:00:35.043947+08', NULL, NULL);
INSERT INTO public.nightly_steps VALUES (1, 1, 'rms_norm fp16 64x1024', 'rms_norm', 'fp16', 'regression', '', 'done', 64, 1024, '{}', 0, NULL, 60, '{"op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"source":"msprof","method":"op","config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"time_us":10.0,"default_time_us":20.0,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null,"min_rows":1,"max_rows":1000000000,"raced":true}', NULL, '2027-01-02 20:00:34.939478+08', NULL, NULL, 0, NULL);
INSERT INTO public.nightly_steps VALUES (2, 1, 'softmax fp32 8x128', 'softmax', 'fp32', 'suite', '', 'deferred', 8, 128, '{}', 1, NULL, 0, NULL, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO public.nightly_steps VALUES (6, 2, 'softmax fp32 8x128', 'softmax', 'fp32', 'demand', '9 calls', 'waiting', 8, 128, '{}', 3, NULL, 0, NULL, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO public.nightly_steps VALUES (3, 2, 'rms_norm fp16 64x256', 'rms_norm', 'fp16', 'retime', '', 'failed', 64, 256, '{}', 0, NULL, 5, NULL, 'the champion cannot be timed', '2027-01-02 20:00:35.055035+08', 1, NULL, 0, NULL);
INSERT INTO public.nightly_steps VALUES (4, 2, 'rms_norm fp16 64x512', 'rms_norm', 'fp16', 'retime', '', 'skipped', 64, 512, '{}', 1, NULL, 0.5, NULL, 'its champion was retired', '2027-01-02 20:00:35.062328+08', 1, NULL, 0, NULL);
INSERT INTO public.nightly_steps VALUES (5, 2, 'rms_norm fp16 64x1024', 'rms_norm', 'fp16', 'retime', '', 'running', 64, 1024, '{}', 2, NULL, 900, NULL, NULL, '2027-01-02 20:00:35.06881+08', 1, NULL, 0, NULL);
INSERT INTO public.procrastinate_events VALUES (2, 2, 'deferred', '2027-01-02 20:00:35.018618+08');
INSERT INTO public.procrastinate_events VALUES (3, 3, 'deferred', '2027-01-02 20:00:35.021021+08');
INSERT INTO public.procrastinate_events VALUES (4, 4, 'deferred', '2027-01-02 20:00:35.02319+08');
INSERT INTO public.procrastinate_events VALUES (6, 2, 'started', '2027-01-02 20:00:35.034687+08');
INSERT INTO public.procrastinate_events VALUES (7, 2, 'scheduled', '2027-01-02 20:01:05.038483+08');
INSERT INTO public.procrastinate_events VALUES (8, 2, 'deferred_for_retry', '2027-01-02 20:00:35.038092+08');
INSERT INTO public.procrastinate_events VALUES (9, 3, 'started', '2027-01-02 20:00:35.039994+08');
INSERT INTO public.procrastinate_events VALUES (12, 7, 'deferred', '2027-01-02 20:00:35.044043+08');
INSERT INTO public.procrastinate_events VALUES (13, 8, 'deferred', '2027-01-02 20:00:35.044043+08');
INSERT INTO public.procrastinate_events VALUES (16, 7, 'started', '2027-01-02 20:00:35.065729+08');
INSERT INTO public.procrastinate_events VALUES (17, 9, 'deferred', '2027-01-02 20:00:45.420967+08');
INSERT INTO public.procrastinate_jobs VALUES (4, 'msprof-15bddb523c002ed0c02cf58c', 'tiletune.job', 0, '2b1ffa8082977b7594e7442e34267c5c0453742a53dfd9352e1af8ade879150a', NULL, '{"job_id": 4}', 'todo', NULL, 0, false, NULL);
INSERT INTO public.procrastinate_jobs VALUES (2, 'msprof-15bddb523c002ed0c02cf58c', 'tiletune.job', 1, 'c5d4ea079f36c2da2446968dce75c437847e63e5c9219b7cf2d68684a2c4033a', NULL, '{"job_id": 2}', 'todo', '2027-01-02 20:01:05.038483+08', 1, false, 2);
INSERT INTO public.procrastinate_jobs VALUES (3, 'msprof-15bddb523c002ed0c02cf58c', 'tiletune.job', 0, '8aa2cdbfe4ed9961abc1633e5a3ea299e86deb0a9c440c7187a52312fe29563c', NULL, '{"job_id": 3}', 'doing', NULL, 0, false, 2);
INSERT INTO public.procrastinate_jobs VALUES (8, 'nightly-2-demand', 'tiletune.step', 0, NULL, NULL, '{"step_id": 6}', 'todo', NULL, 0, false, NULL);
INSERT INTO public.procrastinate_jobs VALUES (7, 'nightly-2-retime', 'tiletune.step', 0, NULL, NULL, '{"step_id": 5}', 'doing', NULL, 0, false, 1);
INSERT INTO public.procrastinate_jobs VALUES (9, 'offline-3397ab54cc0e622bd5784013', 'tiletune.job', 0, 'f24b235a1ee58f8e72e88f90b77a87b0fb759f27fc992fbbce6c16f28e591496', NULL, '{"job_id": 6}', 'todo', NULL, 0, false, NULL);
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.00.00_01_initial.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.05.00_01_drop_started_at_column.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.05.00_02_drop_started_at_column.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.05.00_03_drop_procrastinate_version_table.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.06.00_01_fix_procrastinate_fetch_job.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.07.01_01_fix_trigger_status_events_insert.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.08.01_01_add_queueing_lock_column.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.10.00_01_close_fetch_job_race_condition.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.10.00_02_add_defer_job_function.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.11.00_03_add_procrastinate_periodic_defers.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.12.00_01_add_foreign_key_index.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.14.00_01_add_locks_to_periodic_defer.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.15.02_01_fix_procrastinate_defer_periodic_job.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.16.00_01_add_finish_job_and_retry_job_functions.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.17.00_01_add_trigger_on_job_deletion.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.17.00_02_delete_finished_jobs.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.17.00_03_add_checks_to_finish_job.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.17.00_04_add_checks_to_retry_job.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.18.01_01_fix_finish_job_compat_issue.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.19.00_01_add_index_on_procrastinate_jobs.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.22.00_01_add_kwargs_to_defer_periodic_job.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('00.23.00_01_null_locks_excluded.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('01.00.00_01_remove_old_finish_job_function.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('01.01.01_01_job_id_bigint.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('02.00.03_01_add_job_priority.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('02.05.00_01_add_periodic_job_priority.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('02.06.00_01_add_cancel_states.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('02.08.00_01_add_additional_params_to_retry_job.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('02.14.01_01_add_indexes_for_fetch_job.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('03.00.00_01_pre_cancel_notification.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('03.00.00_50_post_cancel_notification.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('03.01.00_01_pre_add_heartbeat.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('03.01.00_50_post_add_heartbeat.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('03.02.00_01_pre_batch_defer_jobs.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('03.02.00_50_post_batch_defer_jobs.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('03.03.00_01_pre_priority_lock_fetch_job.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('03.04.00_01_pre_add_retry_failed_job_procedure.sql');
INSERT INTO public.procrastinate_tiletune_migrations VALUES ('03.04.00_50_post_add_retry_failed_job_procedure.sql');
INSERT INTO public.procrastinate_workers OVERRIDING SYSTEM VALUE VALUES (1, '2027-01-02 20:00:35.026257+08');
INSERT INTO public.procrastinate_workers OVERRIDING SYSTEM VALUE VALUES (2, '2027-01-02 20:00:35.034687+08');
INSERT INTO public.recorded_calls VALUES (1, 'scale fp32 256x128', 'scale', 'fp32', 256, 128, '{}', '{"arguments":{"x":{"tensor":"fp32","shape":[256,128],"strides":[128,1],"storage":0,"offset":0,"row_axes":1}},"any_rows":true}', '2027-01-02 20:00:38.329132+08');
INSERT INTO public.recorded_calls VALUES (2, 'shift fp32 256x128', 'shift', 'fp32', 256, 128, '{}', '{"arguments":{"X":{"tensor":"fp32","shape":[256,128],"strides":[128,1],"storage":0,"offset":0},"Y":{"tensor":"fp32","shape":[256,128],"strides":[128,1],"storage":1,"offset":0},"M":256,"N":128,"grid":{"dict":{"BT=1":{"tuple":[256]},"BT=4":{"tuple":[64]}}}},"any_rows":false}', '2027-01-02 20:00:38.330769+08');
INSERT INTO public.regressions VALUES (1, 'rms_norm fp16 64x1024', 'rms_norm', 'fp16', 'Ascend910_9382', 'msprof', 64, 1024, '{}', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"}', '{"chip":"Ascend910_9382","triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0","kernel_hash":"0123456789abcdef"}', 6, 1, 10, 0.03, 12, 12, NULL, '2027-01-02 20:00:34.929466+08', NULL, NULL, 'op', NULL, 0);
INSERT INTO public.regressions VALUES (2, 'rms_norm fp16 64x256', 'rms_norm', 'fp16', 'Ascend910_9382', 'msprof', 64, 256, '{}', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"}', '{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"}', 1, 1, 10, 0.03, 11, 11.5, 'accepted', '2027-01-02 20:00:34.931704+08', '2027-01-02 20:00:34.93419+08', '2027-01-02 20:00:34.934929+08', 'op', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', 0);
INSERT INTO public.runs VALUES (1, 'rms_norm fp16 64x256', 'rms_norm', 'fp16', 64, 256, '{}', '["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]', 'Ascend910_9382', '3.2.0', '8.5.0', NULL, '0123456789abcdef', 'msprof', 'finished', 'example', 21348, 30, 3, 0, '2027-01-02 20:00:34.854273+08', '2027-01-02 20:00:34.866994+08', '2027-01-02 20:00:34.86695+08', '{"triton-ascend":"3.2.0"}', '{"candidates":3,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":2}', NULL, 'op', false, NULL);
INSERT INTO public.runs VALUES (2, 'rms_norm fp16 64x256', 'rms_norm', 'fp16', 64, 256, '{}', '["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]', 'Ascend910_9382', '3.2.0', '8.5.0', NULL, '0123456789abcdef', 'msprof', 'finished', 'example', 21348, 30, 0, 1, '2027-01-02 20:00:34.868505+08', '2027-01-02 20:00:34.873819+08', '2027-01-02 20:00:34.873785+08', '{"triton-ascend":"3.2.0"}', '{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}', NULL, 'op', false, NULL);
INSERT INTO public.runs VALUES (3, 'rms_norm fp16 64x512', 'rms_norm', 'fp16', 64, 512, '{}', '["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]', 'Ascend910_9382', '3.2.0', '8.5.0', NULL, '0123456789abcdef', 'msprof', 'finished', 'example', 21348, 30, 0, 3, '2027-01-02 20:00:34.882379+08', '2027-01-02 20:00:34.887162+08', '2027-01-02 20:00:34.887127+08', '{"triton-ascend":"3.2.0"}', '{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}', NULL, 'op', false, NULL);
INSERT INTO public.runs VALUES (11, 'scale fp32 256x128', 'scale', 'fp32', 256, 128, '{}', '["Ascend910_9382", "3.2.0", null, "ascendnpu-ir 1.2.0", "52f6d3a239726546"]', 'Ascend910_9382', '3.2.0', NULL, 'ascendnpu-ir 1.2.0', '52f6d3a239726546', 'estimate', 'finished', 'example', 21663, 2, 2, 9, '2027-01-02 20:00:43.505057+08', '2027-01-02 20:00:43.96409+08', '2027-01-02 20:00:43.964042+08', '{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}', '{"candidates":2,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":2}', NULL, NULL, false, NULL);
INSERT INTO public.runs VALUES (4, 'rms_norm fp16 64x512', 'rms_norm', 'fp16', 64, 512, '{}', '["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]', 'Ascend910_9382', '3.2.0', '8.5.0', NULL, '0123456789abcdef', 'msprof', 'failed', 'example', 21348, 30, 1, 4, '2027-01-02 20:00:34.888173+08', '2027-01-02 20:00:34.895171+08', '2027-01-02 20:00:34.895135+08', '{"triton-ascend":"3.2.0"}', '{"candidates":1,"collapsed":0,"rejected_by_screen":0,"failed":1,"measured":0}', 'no config is usable', 'op', false, NULL);
INSERT INTO public.runs VALUES (5, 'rms_norm fp16 64x1024', 'rms_norm', 'fp16', 64, 1024, '{}', '["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]', 'Ascend910_9382', '3.2.0', '8.5.0', NULL, '0123456789abcdef', 'msprof', 'finished', 'example', 21348, 30, 0, 5, '2027-01-02 20:00:34.896228+08', '2027-01-02 20:00:34.900854+08', '2027-01-02 20:00:34.900821+08', '{"triton-ascend":"3.2.0"}', '{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}', NULL, 'op', false, NULL);
INSERT INTO public.runs VALUES (9, 'scale fp32 256x128', 'scale', 'fp32', 256, 128, '{}', '["Ascend910_9382", "3.2.0", null, "ascendnpu-ir 1.2.0", "52f6d3a239726546"]', 'Ascend910_9382', '3.2.0', NULL, 'ascendnpu-ir 1.2.0', '52f6d3a239726546', 'estimate', 'finished', 'example', 21648, 30, 5, 7, '2027-01-02 20:00:39.412905+08', '2027-01-02 20:00:40.271433+08', '2027-01-02 20:00:40.271385+08', '{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}', '{"candidates":3,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":3}', NULL, NULL, false, NULL);
INSERT INTO public.runs VALUES (6, 'rms_norm fp16 64x1024', 'rms_norm', 'fp16', 64, 1024, '{}', '["Ascend910_9382", "3.2.0", null, null, "0123456789abcdef"]', 'Ascend910_9382', '3.2.0', NULL, NULL, '0123456789abcdef', 'estimate', 'finished', 'example', 21348, 30, 0, 6, '2027-01-02 20:00:34.901932+08', '2027-01-02 20:00:34.906537+08', '2027-01-02 20:00:34.906504+08', '{"triton-ascend":"3.2.0"}', '{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}', NULL, NULL, false, NULL);
INSERT INTO public.runs VALUES (7, 'rms_norm fp16 64x1024', 'rms_norm', 'fp16', 64, 1024, '{}', '["NVIDIA H100", "3.2.0", null, null, "0123456789abcdef"]', 'NVIDIA H100', '3.2.0', NULL, NULL, '0123456789abcdef', 'cuda', 'finished', 'example', 21348, 30, 0, 0, '2027-01-02 20:00:34.907597+08', '2027-01-02 20:00:34.911874+08', '2027-01-02 20:00:34.911841+08', '{"triton-ascend":"3.2.0"}', '{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}', NULL, NULL, false, NULL);
INSERT INTO public.runs VALUES (8, 'softmax fp32 8x128', 'softmax', 'fp32', 8, 128, '{}', '["Ascend910_9382", "3.2.0", "9.0.0", "bishengir 1.1.0", "0123456789abcdef"]', 'Ascend910_9382', '3.2.0', '9.0.0', 'bishengir 1.1.0', '0123456789abcdef', 'msprof', 'running', 'example', 21348, 30, 0, 7, '2027-01-02 20:00:34.912886+08', '2027-01-02 20:00:34.912886+08', NULL, '{"triton-ascend":"3.2.0"}', NULL, NULL, 'op', false, NULL);
INSERT INTO public.runs VALUES (10, 'shift fp32 256x128', 'shift', 'fp32', 256, 128, '{}', '["Ascend910_9382", "3.2.0", null, "ascendnpu-ir 1.2.0", "1ac3e0064d970cb4"]', 'Ascend910_9382', '3.2.0', NULL, 'ascendnpu-ir 1.2.0', '1ac3e0064d970cb4', 'estimate', 'finished', 'example', 21648, 30, 4, 8, '2027-01-02 20:00:40.288902+08', '2027-01-02 20:00:40.465736+08', '2027-01-02 20:00:40.465699+08', '{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}', '{"candidates":2,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":2}', NULL, NULL, false, NULL);
INSERT INTO public.trials VALUES (1, 1, 'search', 15, NULL, NULL, '{"variant":"whole_row","BT":2,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '[14.85,15.0,15.3]', '{"rejection":null,"ub_bytes":16384,"multibuffer":true,"scalar_fallback":false,"code_hash":"code2"}', '2027-01-02 20:00:34.856558+08');
INSERT INTO public.trials VALUES (2, 1, 'search', NULL, 'ub_overflow', 'needs 524288 bytes of UB', '{"variant":"whole_row","BT":64,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '[]', '{"rejection":{"cause":"ub_overflow","detail":"needs 524288 bytes of UB"},"ub_bytes":524288,"multibuffer":null,"scalar_fallback":null,"code_hash":null}', '2027-01-02 20:00:34.856558+08');
INSERT INTO public.trials VALUES (3, 1, 'race', 10, NULL, NULL, '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '[9.9,10.0,10.2]', '{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}', '2027-01-02 20:00:34.856558+08');
INSERT INTO public.trials VALUES (4, 4, 'search', NULL, 'wrong_output', 'y differs', '{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}', '[]', '{"rejection":{"cause":"wrong_output","detail":"y differs"},"ub_bytes":32768,"multibuffer":null,"scalar_fallback":null,"code_hash":null}', '2027-01-02 20:00:34.88889+08');
INSERT INTO public.trials VALUES (5, 9, 'search', 4.18, NULL, NULL, '{"BT":4}', '[4.18]', '{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"1d8a116c424221c2"}', '2027-01-02 20:00:39.690099+08');
INSERT INTO public.trials VALUES (6, 9, 'search', 5.17, NULL, NULL, '{"BT":2}', '[5.17]', '{"rejection":null,"ub_bytes":1024,"multibuffer":false,"scalar_fallback":false,"code_hash":"204063b8bb2331be"}', '2027-01-02 20:00:39.694477+08');
INSERT INTO public.trials VALUES (7, 9, 'search', 8.22, NULL, NULL, '{"BT":1}', '[8.22]', '{"rejection":null,"ub_bytes":512,"multibuffer":false,"scalar_fallback":false,"code_hash":"31f37af1ed1fb19d"}', '2027-01-02 20:00:39.69657+08');
INSERT INTO public.trials VALUES (8, 9, 'race', 8.22, NULL, NULL, '{"BT":1}', '[8.22]', '{"rejection":null,"ub_bytes":512,"multibuffer":false,"scalar_fallback":false,"code_hash":"31f37af1ed1fb19d"}', '2027-01-02 20:00:39.703+08');
INSERT INTO public.trials VALUES (9, 9, 'race', 4.18, NULL, NULL, '{"BT":4}', '[4.18]', '{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"1d8a116c424221c2"}', '2027-01-02 20:00:39.703+08');
INSERT INTO public.trials VALUES (10, 10, 'search', 4.18, NULL, NULL, '{"BT":4}', '[4.18]', '{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"11dfde93d77f3a42"}', '2027-01-02 20:00:40.445132+08');
INSERT INTO public.trials VALUES (11, 10, 'search', 8.22, NULL, NULL, '{"BT":1}', '[8.22]', '{"rejection":null,"ub_bytes":512,"multibuffer":false,"scalar_fallback":false,"code_hash":"a51aa7fe126fe202"}', '2027-01-02 20:00:40.448836+08');
INSERT INTO public.trials VALUES (12, 10, 'race', 8.22, NULL, NULL, '{"BT":1}', '[8.22]', '{"rejection":null,"ub_bytes":512,"multibuffer":false,"scalar_fallback":false,"code_hash":"a51aa7fe126fe202"}', '2027-01-02 20:00:40.455242+08');
INSERT INTO public.trials VALUES (13, 10, 'race', 4.18, NULL, NULL, '{"BT":4}', '[4.18]', '{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"11dfde93d77f3a42"}', '2027-01-02 20:00:40.455242+08');
INSERT INTO public.trials VALUES (14, 11, 'race', 5.17, NULL, NULL, '{"BT":2}', '[5.17]', '{"rejection":null,"ub_bytes":1024,"multibuffer":false,"scalar_fallback":false,"code_hash":"204063b8bb2331be"}', '2027-01-02 20:00:43.959477+08');
INSERT INTO public.trials VALUES (15, 11, 'race', 8.22, NULL, NULL, '{"BT":1}', '[8.22]', '{"rejection":null,"ub_bytes":512,"multibuffer":false,"scalar_fallback":false,"code_hash":"31f37af1ed1fb19d"}', '2027-01-02 20:00:43.959477+08');
INSERT INTO public.workers VALUES (1, 'Ascend910_9382', 'msprof', 'msprof', 'example', 'ready', '{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}', 21348, 0, 0, '0 2 * * *', NULL, '2027-01-02 20:00:34.961253+08', '2027-01-02 20:00:34.961253+08', '2027-01-02 20:01:34.961253+08', true);
INSERT INTO public.workers VALUES (2, 'Ascend910_9382', 'msprof', 'msprof', 'example', 'set_aside', '{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}', 21348, 3, 1, '0 2 * * *', 'msprof exited with status 1', '2027-01-02 20:00:34.962812+08', '2027-01-02 20:00:34.962812+08', '2027-01-02 20:01:34.962812+08', true);
SELECT pg_catalog.setval('public.bans_id_seq', 1, true);
SELECT pg_catalog.setval('public.champion_events_id_seq', 12, true);
SELECT pg_catalog.setval('public.champions_id_seq', 12, true);
SELECT pg_catalog.setval('public.config_failures_id_seq', 1, true);
SELECT pg_catalog.setval('public.demand_id_seq', 3, true);
SELECT pg_catalog.setval('public.demand_imports_id_seq', 1, true);
SELECT pg_catalog.setval('public.jobs_id_seq', 6, true);
SELECT pg_catalog.setval('public.nightly_runs_id_seq', 2, true);
SELECT pg_catalog.setval('public.nightly_steps_id_seq', 6, true);
SELECT pg_catalog.setval('public.procrastinate_events_id_seq', 17, true);
SELECT pg_catalog.setval('public.procrastinate_jobs_id_seq', 9, true);
SELECT pg_catalog.setval('public.procrastinate_periodic_defers_id_seq', 1, false);
SELECT pg_catalog.setval('public.procrastinate_workers_id_seq', 2, true);
SELECT pg_catalog.setval('public.recorded_calls_id_seq', 2, true);
SELECT pg_catalog.setval('public.regressions_id_seq', 2, true);
SELECT pg_catalog.setval('public.runs_id_seq', 11, true);
SELECT pg_catalog.setval('public.trials_id_seq', 15, true);
SELECT pg_catalog.setval('public.workers_id_seq', 2, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.bans
    ADD CONSTRAINT pk_bans PRIMARY KEY (id);
ALTER TABLE ONLY public.champion_events
    ADD CONSTRAINT pk_champion_events PRIMARY KEY (id);
ALTER TABLE ONLY public.champion_removals
    ADD CONSTRAINT pk_champion_removals PRIMARY KEY (chip);
ALTER TABLE ONLY public.champions
    ADD CONSTRAINT pk_champions PRIMARY KEY (id);
ALTER TABLE ONLY public.chip_revisions
    ADD CONSTRAINT pk_chip_revisions PRIMARY KEY (chip);
ALTER TABLE ONLY public.config_failures
    ADD CONSTRAINT pk_config_failures PRIMARY KEY (id);
ALTER TABLE ONLY public.demand
    ADD CONSTRAINT pk_demand PRIMARY KEY (id);
ALTER TABLE ONLY public.demand_imports
    ADD CONSTRAINT pk_demand_imports PRIMARY KEY (id);
ALTER TABLE ONLY public.demand_senders
    ADD CONSTRAINT pk_demand_senders PRIMARY KEY (sender);
ALTER TABLE ONLY public.expiry_starts
    ADD CONSTRAINT pk_expiry_starts PRIMARY KEY (chip);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT pk_jobs PRIMARY KEY (id);
ALTER TABLE ONLY public.nightly_runs
    ADD CONSTRAINT pk_nightly_runs PRIMARY KEY (id);
ALTER TABLE ONLY public.nightly_steps
    ADD CONSTRAINT pk_nightly_steps PRIMARY KEY (id);
ALTER TABLE ONLY public.recorded_calls
    ADD CONSTRAINT pk_recorded_calls PRIMARY KEY (id);
ALTER TABLE ONLY public.regressions
    ADD CONSTRAINT pk_regressions PRIMARY KEY (id);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT pk_runs PRIMARY KEY (id);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT pk_trials PRIMARY KEY (id);
ALTER TABLE ONLY public.workers
    ADD CONSTRAINT pk_workers PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_events
    ADD CONSTRAINT procrastinate_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_jobs
    ADD CONSTRAINT procrastinate_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_unique UNIQUE (task_name, periodic_id, defer_timestamp);
ALTER TABLE ONLY public.procrastinate_tiletune_migrations
    ADD CONSTRAINT procrastinate_tiletune_migrations_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.procrastinate_workers
    ADD CONSTRAINT procrastinate_workers_pkey PRIMARY KEY (id);
CREATE INDEX idx_procrastinate_jobs_worker_not_null ON public.procrastinate_jobs USING btree (worker_id) WHERE ((worker_id IS NOT NULL) AND (status = 'doing'::public.procrastinate_job_status));
CREATE INDEX idx_procrastinate_workers_last_heartbeat ON public.procrastinate_workers USING btree (last_heartbeat);
CREATE INDEX ix_bans_family ON public.bans USING btree (family_key, target_key);
CREATE INDEX ix_champion_events_champion ON public.champion_events USING btree (champion_id, id);
CREATE INDEX ix_champion_events_run ON public.champion_events USING btree (run_id);
CREATE INDEX ix_champions_family ON public.champions USING btree (chip, family_key, row_count);
CREATE INDEX ix_champions_op ON public.champions USING btree (op, chip, source, dtype, retired);
CREATE INDEX ix_champions_revision ON public.champions USING btree (chip, revision);
CREATE INDEX ix_champions_run ON public.champions USING btree (run_id);
CREATE INDEX ix_demand_imports_fingerprint ON public.demand_imports USING btree (fingerprint);
CREATE INDEX ix_demand_senders_last_seen_at ON public.demand_senders USING btree (last_seen_at);
CREATE INDEX ix_jobs_chip ON public.jobs USING btree (chip, id);
CREATE INDEX ix_jobs_merge ON public.jobs USING btree (merge_key, status);
CREATE INDEX ix_jobs_nightly ON public.jobs USING btree (nightly_id);
CREATE INDEX ix_jobs_status ON public.jobs USING btree (status, id);
CREATE INDEX ix_nightly_steps_job ON public.nightly_steps USING btree (job_id);
CREATE INDEX ix_nightly_steps_order ON public.nightly_steps USING btree (nightly_id, status, stage, id);
CREATE INDEX ix_recorded_calls_op ON public.recorded_calls USING btree (op, width);
CREATE INDEX ix_regressions_chip ON public.regressions USING btree (chip, closed_at);
CREATE INDEX ix_regressions_workload ON public.regressions USING btree (workload_key, chip, source);
CREATE INDEX ix_runs_chip ON public.runs USING btree (chip, id);
CREATE INDEX ix_runs_op ON public.runs USING btree (op, id);
CREATE INDEX ix_runs_status ON public.runs USING btree (status, id);
CREATE INDEX ix_runs_subject ON public.runs USING btree (workload_key, target_key, source, id);
CREATE INDEX ix_trials_run ON public.trials USING btree (run_id, id);
CREATE INDEX ix_workers_alive ON public.workers USING btree (alive_at);
CREATE INDEX procrastinate_events_job_id_fkey_v1 ON public.procrastinate_events USING btree (job_id);
CREATE INDEX procrastinate_jobs_id_lock_idx_v1 ON public.procrastinate_jobs USING btree (id, lock) WHERE (status = ANY (ARRAY['todo'::public.procrastinate_job_status, 'doing'::public.procrastinate_job_status]));
CREATE UNIQUE INDEX procrastinate_jobs_lock_idx_v1 ON public.procrastinate_jobs USING btree (lock) WHERE (status = 'doing'::public.procrastinate_job_status);
CREATE INDEX procrastinate_jobs_priority_idx_v1 ON public.procrastinate_jobs USING btree (priority DESC, id) WHERE (status = 'todo'::public.procrastinate_job_status);
CREATE INDEX procrastinate_jobs_queue_name_idx_v1 ON public.procrastinate_jobs USING btree (queue_name);
CREATE UNIQUE INDEX procrastinate_jobs_queueing_lock_idx_v1 ON public.procrastinate_jobs USING btree (queueing_lock) WHERE (status = 'todo'::public.procrastinate_job_status);
CREATE INDEX procrastinate_periodic_defers_job_id_fkey_v1 ON public.procrastinate_periodic_defers USING btree (job_id);
CREATE UNIQUE INDEX uq_champions_subject ON public.champions USING btree (workload_key, target_key, source);
CREATE UNIQUE INDEX uq_config_failures_config ON public.config_failures USING btree (workload_key, chip, config_hash);
CREATE UNIQUE INDEX uq_demand_origin ON public.demand USING btree (workload_key, chip, origin_key);
CREATE UNIQUE INDEX uq_nightly_runs_schedule ON public.nightly_runs USING btree (chip, backend, scheduled_for);
CREATE UNIQUE INDEX uq_recorded_calls_workload ON public.recorded_calls USING btree (workload_key);
CREATE TRIGGER procrastinate_jobs_notify_queue_job_aborted_v1 AFTER UPDATE OF abort_requested ON public.procrastinate_jobs FOR EACH ROW WHEN (((old.abort_requested = false) AND (new.abort_requested = true) AND (new.status = 'doing'::public.procrastinate_job_status))) EXECUTE FUNCTION public.procrastinate_notify_queue_abort_job_v1();
CREATE TRIGGER procrastinate_jobs_notify_queue_job_inserted_v1 AFTER INSERT ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.status = 'todo'::public.procrastinate_job_status)) EXECUTE FUNCTION public.procrastinate_notify_queue_job_inserted_v1();
CREATE TRIGGER procrastinate_trigger_abort_requested_events_v1 AFTER UPDATE OF abort_requested ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.abort_requested = true)) EXECUTE FUNCTION public.procrastinate_trigger_abort_requested_events_procedure_v1();
CREATE TRIGGER procrastinate_trigger_delete_jobs_v1 BEFORE DELETE ON public.procrastinate_jobs FOR EACH ROW EXECUTE FUNCTION public.procrastinate_unlink_periodic_defers_v1();
CREATE TRIGGER procrastinate_trigger_scheduled_events_v1 AFTER INSERT OR UPDATE ON public.procrastinate_jobs FOR EACH ROW WHEN (((new.scheduled_at IS NOT NULL) AND (new.status = 'todo'::public.procrastinate_job_status))) EXECUTE FUNCTION public.procrastinate_trigger_function_scheduled_events_v1();
CREATE TRIGGER procrastinate_trigger_status_events_insert_v1 AFTER INSERT ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.status = 'todo'::public.procrastinate_job_status)) EXECUTE FUNCTION public.procrastinate_trigger_function_status_events_insert_v1();
CREATE TRIGGER procrastinate_trigger_status_events_update_v1 AFTER UPDATE OF status ON public.procrastinate_jobs FOR EACH ROW EXECUTE FUNCTION public.procrastinate_trigger_function_status_events_update_v1();
ALTER TABLE ONLY public.bans
    ADD CONSTRAINT fk_bans_run_id FOREIGN KEY (run_id) REFERENCES public.runs(id);
ALTER TABLE ONLY public.champion_events
    ADD CONSTRAINT fk_champion_events_champion_id FOREIGN KEY (champion_id) REFERENCES public.champions(id);
ALTER TABLE ONLY public.champion_events
    ADD CONSTRAINT fk_champion_events_run_id FOREIGN KEY (run_id) REFERENCES public.runs(id);
ALTER TABLE ONLY public.champions
    ADD CONSTRAINT fk_champions_run_id FOREIGN KEY (run_id) REFERENCES public.runs(id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT fk_jobs_nightly_id FOREIGN KEY (nightly_id) REFERENCES public.nightly_runs(id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT fk_jobs_worker_id FOREIGN KEY (worker_id) REFERENCES public.workers(id);
ALTER TABLE ONLY public.nightly_steps
    ADD CONSTRAINT fk_nightly_steps_job_id FOREIGN KEY (job_id) REFERENCES public.jobs(id);
ALTER TABLE ONLY public.nightly_steps
    ADD CONSTRAINT fk_nightly_steps_nightly_id FOREIGN KEY (nightly_id) REFERENCES public.nightly_runs(id);
ALTER TABLE ONLY public.regressions
    ADD CONSTRAINT fk_regressions_champion_id FOREIGN KEY (champion_id) REFERENCES public.champions(id);
ALTER TABLE ONLY public.regressions
    ADD CONSTRAINT fk_regressions_nightly_id FOREIGN KEY (nightly_id) REFERENCES public.nightly_runs(id);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT fk_trials_run_id FOREIGN KEY (run_id) REFERENCES public.runs(id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_broken_worker_id_fkey FOREIGN KEY (broken_worker_id) REFERENCES public.workers(id);
ALTER TABLE ONLY public.nightly_runs
    ADD CONSTRAINT nightly_runs_worker_id_fkey FOREIGN KEY (worker_id) REFERENCES public.workers(id);
ALTER TABLE ONLY public.nightly_steps
    ADD CONSTRAINT nightly_steps_broken_worker_id_fkey FOREIGN KEY (broken_worker_id) REFERENCES public.workers(id);
ALTER TABLE ONLY public.nightly_steps
    ADD CONSTRAINT nightly_steps_worker_id_fkey FOREIGN KEY (worker_id) REFERENCES public.workers(id);
ALTER TABLE ONLY public.procrastinate_events
    ADD CONSTRAINT procrastinate_events_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.procrastinate_jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.procrastinate_jobs
    ADD CONSTRAINT procrastinate_jobs_worker_id_fkey FOREIGN KEY (worker_id) REFERENCES public.procrastinate_workers(id) ON DELETE SET NULL;
ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.procrastinate_jobs(id);
