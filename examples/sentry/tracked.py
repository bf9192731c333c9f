from collections.abc import Iterator

import sentry_sdk

from stoker import CurrentJob, Retry, Stoker

app = Stoker("sqlite:///jobs.db")


@app.on_worker_start
def start_sentry() -> None:
    # It reads SENTRY_DSN. Local variables would carry the job's secret arguments.
    sentry_sdk.init(data_collection={"stack_frame_variables": False})


@app.around_run
def report_errors(job: CurrentJob) -> Iterator[None]:
    with sentry_sdk.isolation_scope() as scope:
        scope.set_tag("task", job.task)
        scope.set_context("job", {"id": job.id, "attempt": job.attempt, "queue": job.queue})
        try:
            yield
        except Retry:
            raise
        except Exception:
            sentry_sdk.capture_exception()
            raise


@app.on_worker_stop
def flush_sentry() -> None:
    sentry_sdk.flush()


@app.task(retries=0)
def divide(dividend: float, divisor: float) -> float:
    return dividend / divisor
