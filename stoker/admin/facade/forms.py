"""Running a task by name, and the forms for its arguments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from stoker.admin.context import Context
from stoker.admin.facade import lazy

if TYPE_CHECKING:
    from stoker.admin.enqueuing import RunOptions
    from stoker.admin.views.forms import JobForm, TaskForm


class TaskForms(Context):
    """Arguments are checked against the parameters that a server declared."""

    def task_form(self, name: str) -> TaskForm:
        """The parameters of a task that some server has declared."""
        return lazy.fields.task_form(lazy.run_form.declared_task(self, name))

    def job_form(self, job_id: int) -> JobForm:
        """The parameters of a job's task, filled with the job's arguments. Secrets are hidden."""
        return lazy.corrections.job_form(self, job_id)

    def run_task(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        from_text: bool = False,
        **options: Unpack[RunOptions],
    ) -> int:
        """Enqueue a task by name, and return the job's id. Raises `InvalidArguments`.

        Arguments are JSON values or, with `from_text`, strings as typed in a form.
        An empty string then leaves its argument out.
        """
        call = lazy.enqueuing.NamedCall(name, arguments or {}, options, from_text)
        return lazy.enqueuing.Enqueuing(self).enqueue(call).id
