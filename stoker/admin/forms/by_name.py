"""What `app.task_named` has in place of a task's code."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, Self
from weakref import WeakKeyDictionary

from stoker.admin.context import Context, naming_index
from stoker.admin.forms.calls import DeclaredTask
from stoker.admin.forms.run_form import declared_task
from stoker.errors import ArgumentError, NotFound
from stoker.serialization.codec import UNTYPED
from stoker.serialization.inspection import Refused, describe_type
from stoker.settings import Settings
from stoker.storage.database import Database
from stoker.values.stored_json import MARKERS
from stoker.values.task_spec import TaskSpec

#: For how many seconds a declaration is used without reading it again.
_FRESH_FOR = 1.0
_Declarations = dict[str, DeclaredTask | None]
#: For each database, when the tasks that were looked up lately expire, and those tasks.
_recent: WeakKeyDictionary[Database, tuple[float, _Declarations]] = WeakKeyDictionary()


class StandIn:
    """It encodes calls as a task's `Definition` and `Signature` do."""

    def __init__(self, spec: TaskSpec, declared: DeclaredTask | None) -> None:
        self.spec = spec
        self.declared = declared

    @property
    def signature(self) -> Self:
        return self

    def encode(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
        if args:
            first = self.declared.parameters.names[:1] if self.declared else []
            raise ArgumentError(
                f"This app does not have the code of {self.spec.name}, so give its arguments by "
                f"name: enqueue({''.join(first) or 'name'}=...)."
            )
        if self.declared:
            return self.declared.text(kwargs)
        if not all(isinstance(name, str) and name not in MARKERS for name in kwargs):
            raise ArgumentError('Give the arguments by name, such as {"order_id": 42}.')
        try:
            return UNTYPED.dump(dict(kwargs))
        except Refused as refusal:
            place = ".".join(map(str, refusal.path)) or "The call"
            raise ArgumentError(f"{self.spec.name}: {place} {refusal.reason}") from None

    def encode_many(self, calls: Iterable[Mapping[str, Any]]) -> list[str]:
        texts = []
        for index, call in enumerate(calls):
            with naming_index(index):
                if not isinstance(call, Mapping):
                    raise ArgumentError(f"It is {describe_type(call)}, not a dict of arguments.")
                texts.append(self.encode((), call))
        return texts

    def defaults(self) -> dict[str, Any]:
        return self.declared.defaults if self.declared else {}


def look_up(
    database: Database, settings: Settings, name: str, allow_undeclared: bool
) -> DeclaredTask | None:
    expires_at, found = _recent.get(database, (0.0, {}))
    if time.monotonic() >= expires_at:
        _, found = _recent[database] = time.monotonic() + _FRESH_FOR, {}
    if name not in found or not (found[name] or allow_undeclared):
        try:
            found[name] = database.reconnecting(declared_task, Context(database, settings), name)
        except NotFound as error:
            if not allow_undeclared:
                raise NotFound(
                    f"{error} A server with its code must have started on {database.location}. "
                    "To enqueue before that, give task_named() allow_undeclared=True."
                ) from None
            found[name] = None
    return found[name]
