"""Background jobs in SQLite or PostgreSQL, with a dashboard that says why each one waits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stoker.errors import (
    ArgumentError,
    ChildFailed,
    ConfigurationError,
    Fail,
    Interrupted,
    JobFailed,
    NotFound,
    ResultNotStored,
    Retry,
    SignalRefused,
    Snooze,
    StepError,
    StokerError,
    StorageError,
    WaitTimeout,
)

if TYPE_CHECKING:
    from stoker import testing
    from stoker.admin.alerts import Alerts
    from stoker.admin.views.jobs import Progress
    from stoker.app import Stoker
    from stoker.batch import Batch
    from stoker.job import Job
    from stoker.named_task import NamedTask
    from stoker.runtime.context import CurrentJob, current_job, is_loading_app
    from stoker.runtime.registry import Call
    from stoker.scheduling.cron import Cron
    from stoker.task import Task
    from stoker.values.actions import Actor
    from stoker.values.states import State
    from stoker.values.task_spec import Limit

__all__ = [
    "Actor",
    "Alerts",
    "ArgumentError",
    "Batch",
    "Call",
    "ChildFailed",
    "ConfigurationError",
    "Cron",
    "CurrentJob",
    "Fail",
    "Interrupted",
    "Job",
    "JobFailed",
    "Limit",
    "NamedTask",
    "NotFound",
    "Progress",
    "ResultNotStored",
    "Retry",
    "SignalRefused",
    "Snooze",
    "State",
    "StepError",
    "Stoker",
    "StokerError",
    "StorageError",
    "Task",
    "WaitTimeout",
    "current_job",
    "is_loading_app",
    "testing",
]

# Loaded on first use, so that the command line starts at once.
_MODULES = {
    "Actor": "values.actions",
    "Alerts": "admin.alerts",
    "Batch": "batch",
    "Call": "runtime.registry",
    "Cron": "scheduling.cron",
    "CurrentJob": "runtime.context",
    "Job": "job",
    "Limit": "values.task_spec",
    "NamedTask": "named_task",
    "Progress": "admin.views.jobs",
    "State": "values.states",
    "Stoker": "app",
    "Task": "task",
    "current_job": "runtime.context",
    "is_loading_app": "runtime.context",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "testing":
            return import_module("stoker.testing")
        if name not in _MODULES:
            raise AttributeError(f"module 'stoker' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"stoker.{_MODULES[name]}"), name)
        return value
