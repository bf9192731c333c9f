from collections.abc import Iterator

import sentry_sdk
from sentry_sdk.integrations.logging import LoggingIntegration

from stoker import CurrentJob, Retry, Stoker

app = Stoker("sqlite:///jobs.db")


@app.on_worker_start
def start_sentry() -> None:
    # It reads SENTRY_DSN. Local variables and log lines would carry the job's secret arguments.
    sentry_sdk.init(include_local_variables=False, disabled_integrations=[LoggingIntegration()])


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
