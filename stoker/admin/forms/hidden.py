"""Putting secrets back where a changed argument still says "[hidden]"."""

import re
from typing import Any

from stoker.admin.forms.checking import Misfit
from stoker.redaction.redactor import HIDDEN, Redactor
from stoker.serialization.inspection import MAX_DEPTH, Path
from stoker.values.stored_json import to_text

#: In a URL, a connection string or a command.
_HOST = re.compile(
    r"""(?i)(?:://(?:[^\s/@]*@)?|(?:host|hostaddr|server)[= ]| -h ?)([^\s/?#;&'"]*)"""
)


class Edited(str):
    """Text that was edited from the whole value as shown, so what it leaves out was taken out."""

    __slots__ = ()


class Original:
    """A stored value, beside what an operator is shown of it."""

    def __init__(self, value: Any, shown: Any, redactor: Redactor) -> None:
        self.value = value
        self.shown = shown
        self._redactor = redactor

    def restore(self, new: Any, keep_omitted: bool, path: Path = ()) -> Any:
        """With `keep_omitted`, an object also keeps the secrets that it does not mention."""
        if isinstance(new, str):
            return self._text(new, path)
        if len(path) < MAX_DEPTH and isinstance(new, dict):
            return self._object(new, keep_omitted, path)
        if len(path) < MAX_DEPTH and isinstance(new, list):
            parts = enumerate(zip(new, self._items_behind(new), strict=True))
            return [old.restore(item, keep_omitted, (*path, n)) for n, (item, old) in parts]
        return new

    def _part(self, value: Any = None, shown: Any = None) -> "Original":
        return Original(value, shown, self._redactor)

    def _text(self, new: str, path: Path) -> Any:
        if new == self.shown:
            return self.value
        if HIDDEN not in new or (self.shown == self.value and HIDDEN in str(self.shown)):
            return new
        if isinstance(self.shown, str) and self.shown.count(HIDDEN) == new.count(HIDDEN) == 1:
            if not set(_HOST.findall(new)).issubset(_HOST.findall(self.shown)):
                raise Misfit("would send its secret to another host. Type the secret in full", path)
            # Such as a URL with another path. The secret must stay where it is recognised.
            before, after = self.shown.split(HIDDEN)
            secret = str(self.value).removeprefix(before).removesuffix(after)
            restored = new.replace(HIDDEN, secret)
            if (before or after) and self._redactor.scrub(restored) == new:
                return restored
        raise Misfit(
            f"has {HIDDEN} where it is not clear which secret is meant. Type it in full", path
        )

    def _object(self, new: dict[Any, Any], keep_omitted: bool, path: Path) -> dict[Any, Any]:
        # By the key as it is shown, since a key may hold a secret too.
        olds: dict[str, tuple[str, Original]] = {}
        if isinstance(self.value, dict):
            shown = (
                self.shown if isinstance(self.shown, dict) else dict.fromkeys(self.value, HIDDEN)
            )
            for (key, value), label in zip(self.value.items(), shown, strict=True):
                olds[label] = key, self._part(value, shown[label])
        restored = {}
        for label, item in new.items():
            key, old = olds.get(label) or (self._part().restore(label, False, path), self._part())
            restored[key] = old.restore(item, keep_omitted, (*path, str(label)))
        if keep_omitted:
            for key, old in olds.values():
                if old.has_secret:
                    restored.setdefault(key, old.value)
        return restored

    def _items_behind(self, new: list[Any]) -> list["Original"]:
        """The stored item that each new one stands for, where that is certain."""
        if not isinstance(self.shown, list):
            return [self._part()] * len(new)
        olds = list(map(self._part, self.value, self.shown))
        changed = sum(item != old.shown for item, old in zip(new, olds, strict=False))
        if (len(new) == len(olds) and changed <= 1) or (len(new) > len(olds) and not changed):
            return olds + [self._part()] * (len(new) - len(olds))
        alike: dict[str, list[Original]] = {}
        for old in olds:
            alike.setdefault(repr(old.shown), []).append(old)
        found = (alike.get(repr(item), []) for item in new)
        return [each[0] if len(each) == 1 else self._part() for each in found]

    @property
    def has_secret(self) -> bool:
        return self.shown != self.value and HIDDEN in to_text(self.shown)
