"""Deciding whether a job's text matches a search.

The database only narrows down the candidates. They are matched here after redaction, so that no
search can reveal whether a secret holds some text.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from stoker.admin.search.parser import Query, fold
from stoker.redaction.job_redactor import JobRedactor
from stoker.redaction.redactor import HIDDEN, Redactor
from stoker.storage.queries.job_rows import Content
from stoker.storage.queries.job_search import TextFilter
from stoker.values.stored_json import to_text

_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")


def text_filters(query: Query, tasks: Iterable[str]) -> list[TextFilter]:
    """The texts that the database can filter by without losing a match."""
    tasks = list(tasks)
    found = [
        TextFilter(text, True, True, [task for task in tasks if fold(text) in fold(task)])
        for text in query.texts
    ]
    found += [TextFilter(text, False, True) for text in query.errors]
    return found + [
        TextFilter(_plain_number(text) if path else text, True, False, whole=bool(path))
        for path, text in query.arguments
    ]


def matches(query: Query, job: Content, redactor: Redactor) -> bool:
    texts = [folded for text in query.texts if (folded := fold(text)) not in fold(job.task)]
    if not (texts or query.errors or query.arguments):
        return True
    job_redactor = JobRedactor(redactor, job.args)
    shown = job_redactor.error(job.error_type, job.error_message)
    error = _searchable([str(shown)] if shown else [])
    if not all(fold(text) in error for text in query.errors):
        return False
    texts = [text for text in texts if text not in error]
    if not (texts or query.arguments):
        return True
    args = job_redactor.args()
    texts += [fold(text) for path, text in query.arguments if not path]
    words = _searchable(_words(args)) if texts else ""
    return all(text in words for text in texts) and all(
        any(_equals(value, text) for value in _at(args, path))
        for path, text in query.arguments
        if path
    )


def _searchable(words: Iterable[str]) -> str:
    # A search cannot hold NUL, so no match spans two words or a hidden value.
    return fold("\0".join(words).replace(HIDDEN, "\0"))


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from _words(item)
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    else:
        yield value if isinstance(value, str) else to_text(value)


def _at(value: Any, path: tuple[str, ...]) -> Iterator[Any]:
    """The scalar values at a path. The path may give a list's index, or else any item counts."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            if path and path[0] == str(index):
                yield from _at(item, path[1:])
            yield from _at(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            if path and fold(key) == path[0]:
                yield from _at(item, path[1:])
    elif not path:
        yield value


def _equals(value: Any, text: str) -> bool:
    if isinstance(value, str):
        return HIDDEN not in value and fold(value.strip(" ")) == fold(text)
    return _plain_number(to_text(value)) == _plain_number(text.lower())


def _plain_number(text: str) -> str:
    """Turn 42.50 into 42.5, and 42.0 into 42. The number's other spellings start with this."""
    return text.rstrip("0").rstrip(".") if "." in text and _NUMBER.fullmatch(text) else text
