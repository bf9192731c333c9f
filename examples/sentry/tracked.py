"""Reports each failed attempt of a job to Sentry, with the job's secrets hidden."""

from collections.abc import Iterator

import sentry_sdk
from sentry_sdk.types import Event

from stoker import CurrentJob, Retry, Stoker

app = Stoker("sqlite:///jobs.db")


@app.on_worker_start
def start_sentry() -> None:
    # Sentry reads its address from the environment variable SENTRY_DSN.
    # Do not send local variables, because they can hold the job's secret arguments.
    sentry_sdk.init(data_collection={"stack_frame_variables": False})


@app.around_run
def report_errors(job: CurrentJob) -> Iterator[None]:
    def hide_secrets(event: Event, _hint: object) -> Event:
        for exception in event.get("exception", {}).get("values", []):
            exception["value"] = job.hide_secrets(exception.get("value") or "")
        return event

    with sentry_sdk.isolation_scope() as scope:
        scope.add_event_processor(hide_secrets)
        scope.set_tag("task", job.task)
        scope.set_context("job", {"id": job.id, "attempt": job.attempt, "queue": job.queue})
        try:
            yield
        except Retry:
            # A task raises Retry to run again later, so it is not an error to report.
            raise
        except Exception:
            sentry_sdk.capture_exception()
            raise


@app.on_worker_stop
def flush_sentry() -> None:
    # Sentry sends events in the background, so wait for them before the worker exits.
    sentry_sdk.flush()


@app.task(retries=0)
def call_bank(api_key: str) -> None:
    raise PermissionError(f"The bank refused {api_key}")
