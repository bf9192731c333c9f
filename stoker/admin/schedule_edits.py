"""Adding and editing the schedules that no code declares."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol

from stoker.admin.context import Context
from stoker.admin.forms import fields, run_form
from stoker.admin.forms.calls import DeclaredTask
from stoker.admin.schedules import find, infos, named
from stoker.admin.search.names import task_name
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.schedules import ScheduleForm, ScheduleInfo
from stoker.errors import ArgumentError, ConfigurationError
from stoker.redaction.names import DEFAULT_SECRET_NAMES
from stoker.redaction.redactor import HIDDEN
from stoker.runtime.context import process
from stoker.scheduling.cron import Cron
from stoker.scheduling.schedule import ScheduleSpec, schedule_spec
from stoker.serialization.job_spec import EncodedArguments
from stoker.storage import secret_names
from stoker.storage.maintenance import schedules
from stoker.storage.maintenance.schedules import StoredSchedule
from stoker.storage.queue import audit, tasks
from stoker.storage.transaction import Transaction
from stoker.values.task_spec import OnExhausted, TaskSpec


class NameInUse(ConfigurationError):
    """The app has a schedule with this name already."""


class Schedulable(Protocol):
    """What is needed of a `Task`, which this layer may not import."""

    @property
    def spec(self) -> TaskSpec: ...

    def encode_arguments(self, kwargs: Mapping[str, Any], /) -> EncodedArguments: ...


def add(
    context: Context,
    name: str,
    task: Schedulable | str,
    kwargs: Mapping[str, Any],
    from_text: bool,
    replace: bool,
    options: Mapping[str, Any],
) -> ScheduleInfo:
    app = context.settings.name
    if isinstance(task, str):
        declared = run_form.declared_task(context, task)
        spec, encoded = declared.spec, declared.encode(kwargs, from_text)
        # Only an app's own servers fire its schedules, and a dashboard may not know its name.
        with context.database.read() as tx:
            declaring_app = tasks.known(tx, [spec.name])[spec.name].app
        app = declaring_app if app == "default" else app
    else:
        own: Schedulable = process.task_of(task)
        if not hasattr(own, "encode_arguments"):
            raise ArgumentError(f"A schedule takes a task or a task's name, not {task!r}.")
        spec, encoded = own.spec, own.encode_arguments(kwargs)
    schedule = schedule_spec(name, spec, encoded, **options)
    with context.database.write() as tx:
        tx.lock("schedules")
        if same := named(tx, schedule.name, app):
            old = _changeable(same[0]).spec
            if not replace:
                raise NameInUse(f"There is a schedule named {old.name} already. Edit that one.")
            if HIDDEN in schedule.args and HIDDEN not in old.args:
                raise ArgumentError(
                    f"The arguments say {HIDDEN}, which would replace a secret of {old.name}. "
                    "Edit the schedule instead, which keeps its secrets."
                )
            schedule = dataclasses.replace(schedule, name=old.name)
        audit.record(tx, context.actor, "replace" if same else "add", f"schedule {schedule.name}")
        return _save(context, tx, app, schedule)


def edit(
    context: Context,
    which: int | str,
    task: str | None,
    kwargs: Mapping[str, Any],
    from_text: bool,
    options: Mapping[str, Any],
) -> ScheduleInfo:
    with context.database.write() as tx:
        tx.lock("schedules")
        stored = _changeable(find(context, tx, which, lock=True))
        old = stored.spec
        spec, encoded, names = _call(Snapshot(context, tx), old, task, kwargs, from_text)
        kept: dict[str, Any] = dict(old.as_options())
        if any(options.get(rule) is not None for rule in ("cron", "every")):
            kept |= {"cron": None, "every": None}
        if isinstance(options.get("cron"), Cron):
            kept |= {"timezone": None, "days": None}
        if options.get("every") is not None:
            kept["days"] = None
        new = schedule_spec(old.name, spec, encoded, **kept | dict(options))
        before, after = ({"task": each.task, **each.as_options()} for each in (old, new))
        changed = [name for name in before if before[name] != after[name]]
        if changed := changed + [f"argument {name}" for name in names]:
            audit.record(tx, context.actor, "edit", f"schedule {old.name}: {', '.join(changed)}")
        return _save(context, tx, stored.app, new)


def form(context: Context, which: int | str | None, task: str | None) -> ScheduleForm:
    with take_snapshot(context) as snapshot:
        tx, known = snapshot.tx, tasks.known(snapshot.tx)
        stored = None if which is None else _changeable(find(context, tx, which))
        own = [stored.spec.task] if stored else []
        name = task or next(iter(own), "")
        arguments = None
        if name in known:
            arguments = fields.task_form(
                DeclaredTask(snapshot, name), stored.spec.args if stored else None
            )
        info = infos(context, tx, [stored], whole=True)[0] if stored else None
    return ScheduleForm(info, sorted({*known, *own}, key=str.casefold), arguments)


def _changeable(schedule: StoredSchedule) -> StoredSchedule:
    if schedule.in_code:
        raise ConfigurationError(
            f"The schedule {schedule.spec.name} is declared in code; change it there."
        )
    return schedule


def _call(
    snapshot: Snapshot,
    old: ScheduleSpec,
    task: str | None,
    kwargs: Mapping[str, Any],
    from_text: bool,
) -> tuple[TaskSpec, EncodedArguments, list[str]]:
    """The task and arguments after an edit, and the names of the arguments that changed."""
    name = old.task if task in (None, old.task) else task_name(snapshot, str(task))
    if name == old.task and not kwargs:
        known = tasks.known(snapshot.tx, [name]).get(name)
        return known.spec if known else _undeclared(old), old.arguments(), []
    declared = DeclaredTask(snapshot, name)
    encoded, names = declared.merge(old.args, kwargs, from_text, has_run=False)
    if name != old.task:
        declared.check_stored(encoded.args[0])
    return declared.spec, encoded, names


def _undeclared(old: ScheduleSpec) -> TaskSpec:
    """A stand-in for a task that no server has declared yet, so that its times can be edited."""
    return TaskSpec(
        name=old.task,
        queue=old.queue,
        priority=old.priority,
        is_async=False,
        retries=0,
        delays=(),
        timeout=None,
        rescues=1,
        on_exhausted=OnExhausted.FAIL,
        concurrency=None,
        rate=None,
        limit_key=None,
    )


def _save(context: Context, tx: Transaction, app: str, schedule: ScheduleSpec) -> ScheduleInfo:
    if context.settings.secret_names != DEFAULT_SECRET_NAMES:
        # No server or job may have told other readers yet what to hide in its arguments.
        secret_names.add(tx, context.settings)
    schedules.save(tx, app, [schedule], in_code=False)
    return infos(context, tx, named(tx, schedule.name, app), whole=True)[0]
