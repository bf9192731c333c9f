"""Finding a declared task by a name as it was typed."""

from stoker.admin.context import Context
from stoker.admin.forms.calls import DeclaredTask
from stoker.admin.search.names import task_name
from stoker.admin.snapshot import take_snapshot


def declared_task(context: Context, name: str) -> DeclaredTask:
    with take_snapshot(context) as snapshot:
        return DeclaredTask(snapshot, task_name(snapshot, name))
