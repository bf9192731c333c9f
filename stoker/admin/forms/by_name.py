"""What `app.task_named` has in place of a task's code."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, Self
from weakref import WeakKeyDictionary

from stoker.admin.context import Context, naming_index, not_found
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
            kwargs = self._by_name(args, kwargs)
        if self.declared:
            return self.declared.text(kwargs)
        if not all(isinstance(name, str) and name not in MARKERS for name in kwargs):
            raise ArgumentError('Give the arguments by name, such as {"order_id": 42}.')
        try:
            return UNTYPED.dump(dict(kwargs))
        except Refused as refusal:
            place = ".".join(map(str, refusal.path)) or "The call"
            raise ArgumentError(f"{self.spec.name}: {place} {refusal.reason}") from None

    def _by_name(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = self.declared.parameters.positional_names() if self.declared else []
        if len(args) > len(names):
            known = f"only these by position: {', '.join(names)}" if names else "none by position"
            raise ArgumentError(
                f"Give the arguments of {self.spec.name} by name. "
                f"Without its code, this app can give {known}."
            )
        named = dict(zip(names, args, strict=False))
        for name in named.keys() & kwargs.keys():
            raise ArgumentError(f"{self.spec.name}({name}=...) was given twice.")
        return {**named, **kwargs}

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
    database: Database, settings: Settings, name: str, may_be_missing: bool = False
) -> DeclaredTask:
    """The task as declared at most a second ago. With `may_be_missing`, `NotFound` is as old."""
    expires_at, found = _recent.get(database, (0.0, {}))
    if time.monotonic() >= expires_at:
        _, found = _recent[database] = time.monotonic() + _FRESH_FOR, {}
    if task := found.get(name):
        return task
    if may_be_missing and name in found:
        raise not_found("task", name)
    try:
        task = found[name] = database.reconnecting(declared_task, Context(database, settings), name)
    except NotFound:
        found[name] = None
        raise
    return task
