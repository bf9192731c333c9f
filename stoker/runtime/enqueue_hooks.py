"""Running an app's hooks before and after its jobs are stored."""

import logging
import traceback
from collections.abc import Sequence
from typing import Any

from stoker.redaction.job_redactor import JobRedactor
from stoker.runtime.callables import check_hook_ran
from stoker.runtime.context import CurrentJob, with_secrets_marked
from stoker.runtime.registry import Call, Registry
from stoker.serialization import meta, payload
from stoker.serialization.job_spec import EncodedArguments, JobSpec

log = logging.getLogger("stoker")


def before(
    registry: Registry,
    job_spec: JobSpec,
    encoded: list[str],
    given: str | None,
    running: CurrentJob | None,
) -> list[str | None]:
    """Return each job's stored meta: the running job's, then what is given, then the hooks'."""
    if running and (inherited := meta.in_options(running.stored_options)):
        given = meta.dump(meta.load(inherited) | meta.load(given))
    if not registry.on_enqueue:
        return [_marked(given)] * len(encoded)
    metas = [meta.load(given) for _ in encoded]
    for hook in registry.on_enqueue:
        for args, own in zip(encoded, metas, strict=True):
            if (returned := hook(_call(job_spec, args, own))) is not None:
                check_hook_ran("on_enqueue", hook, returned)
    return [_marked(meta.dump(own)) if own else None for own in metas]


def after(
    registry: Registry, job_spec: JobSpec, arguments: EncodedArguments, jobs: Sequence[Any]
) -> None:
    metas = arguments.metas or [None] * len(jobs)
    for hook in registry.after_enqueue:
        for job, args, own in zip(jobs, arguments.args, metas, strict=True):
            try:
                returned = hook(_call(job_spec, args, meta.load(own)), job)
                check_hook_ran("after_enqueue", hook, returned)
            except Exception:
                # A caller that saw the error would take it that there is no job, and try again.
                error = JobRedactor(arguments.redactor, args, own).text(traceback.format_exc())
                log.error("Job %s is stored, but an after_enqueue hook failed.\n%s", job.id, error)


def _call(job_spec: JobSpec, args: str, own: dict[str, Any]) -> Call:
    return Call(job_spec.task, job_spec.queue, job_spec.priority, payload.load(args), own)


def _marked(text: str | None) -> str | None:
    return text and with_secrets_marked([text])[0]
