"""Deciding whether a job's text matches a search.

The database only narrows down the candidates. They are matched here after redaction, so that no
search can reveal whether a secret holds some text.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from stoker.admin.search.parser import PLACE, Pair, Query, fold
from stoker.redaction.job_redactor import JobRedactor
from stoker.redaction.redactor import HIDDEN, Redactor
from stoker.serialization import meta
from stoker.storage.queries.text_match import Content, TextFilter
from stoker.values.stored_json import to_text

_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")
_FRAME = re.compile(r'^[ |]*(File "(.*)", line (\d+), in .*)$', re.MULTILINE)


def text_filters(query: Query, tasks: Iterable[str]) -> list[TextFilter]:
    """The texts that the database can filter by without losing a match."""
    tasks, in_places = list(tasks), query.names_a_file

    def anywhere(text: str, whole_text: str) -> TextFilter:
        named = [task for task in tasks if fold(whole_text) in fold(task)]
        return TextFilter(text, True, True, named, in_places=in_places)

    # In stored arguments, a quote comes between a name and its colon.
    found = [anywhere(text.removesuffix(":"), text) for text in query.texts]
    for name, value, text in query.pairs:
        step = name.removeprefix("args.").partition(".")[0]
        found += anywhere(_plain_number(value), text), anywhere(step, text)
    found += [TextFilter(text, False, True, in_places=in_places) for text in query.errors]
    for in_meta, wanted in ((False, query.arguments), (True, query.metas)):
        for path, text in wanted:
            value = _plain_number(text) if path else text
            found.append(TextFilter(value, not in_meta, False, whole=bool(path), in_meta=in_meta))
    return found


def matches(query: Query, job: Content, redactor: Redactor) -> bool:
    texts = [folded for text in query.texts if (folded := fold(text)) not in fold(job.task)]
    pairs = [pair for pair in query.pairs if fold(pair.text) not in fold(job.task)]
    if not (texts or pairs or query.errors or query.arguments or query.metas):
        return True
    stored_meta = meta.in_options(job.options)
    job_redactor = JobRedactor(redactor, job.args, *filter(None, [stored_meta]))
    if query.metas:
        own = job_redactor.value(stored_meta) or {}
        if not all(_has(own, path, text) for path, text in query.metas):
            return False
    shown = job_redactor.error(job.error_type, job.error_message, job.error_traceback)
    error = _searchable([str(shown), job.cause or "", *_frames(shown.traceback)] if shown else [])
    if not all(_contains(error, fold(text)) for text in query.errors):
        return False
    texts = [text for text in texts if not _contains(error, text)]
    pairs = [pair for pair in pairs if not _is_written(pair, error)]
    if not (texts or pairs or query.arguments):
        return True
    args = job_redactor.args()
    texts += [fold(text) for path, text in query.arguments if not path]
    words = _searchable(_words(args)) if texts or pairs else ""
    return (
        all(text in words for text in texts)
        and all(_is_written(pair, words) or _is_argument(pair, args) for pair in pairs)
        and all(_holds(args, path, text) for path, text in query.arguments if path)
    )


def _frames(traceback: str) -> Iterator[str]:
    """Each frame as a traceback writes it, and as a cause does."""
    for line, file, number in _FRAME.findall(traceback):
        yield from (line, f"{file}:{number}")


def _contains(error: str, text: str) -> bool:
    """Line 25 is not line 250."""
    place = PLACE.search(text)
    if place and place[1] and place.end() == len(text):
        return bool(re.search(rf"{re.escape(text)}(?!\d)", error))
    return text in error


def _is_written(pair: Pair, text: str) -> bool:
    """Whether the text has the pair as it was typed, or as in order_id=42 or 'order_id': 42."""
    name, value = re.escape(fold(pair.name)), re.escape(fold(pair.value))
    written = rf"""(?<!\w){name}['"]? ?[:=] ?['"]?{value}(?!\w)"""
    return fold(pair.text) in text or bool(value and re.search(written, text))


def _is_argument(pair: Pair, args: Any) -> bool:
    path = tuple(fold(pair.name).removeprefix("args.").split("."))
    return any(_holds(each, path, pair.value) for each in _objects(args))


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _objects(item)


def _has(value: Any, path: tuple[str, ...], text: str) -> bool:
    return _holds(value, path, text) if path else fold(text) in _searchable(_words(value))


def _holds(args: Any, path: tuple[str, ...], text: str) -> bool:
    return any(_equals(value, text) for value in _at(args, path))


def _searchable(words: Iterable[str]) -> str:
    # A search cannot hold NUL, so no match spans two words or a hidden value.
    return fold("\0".join(words).replace(HIDDEN, "\0"))


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{key}:"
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
            # A key may have dots itself, as in http.method.
            steps = tuple(fold(key).split("."))
            if path[: len(steps)] == steps:
                yield from _at(item, path[len(steps) :])
    elif not path:
        yield value


def _equals(value: Any, text: str) -> bool:
    if isinstance(value, str):
        return HIDDEN not in value and fold(value.strip(" ")) == fold(text)
    return _plain_number(to_text(value)) == _plain_number(text.lower())


def _plain_number(text: str) -> str:
    """Turn 42.50 into 42.5, and 42.0 into 42. The number's other spellings start with this."""
    return text.rstrip("0").rstrip(".") if "." in text and _NUMBER.fullmatch(text) else text
