"""What the text in a form's field or on a command line means, and how a value is typed there."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from stoker.admin.forms import schemas
from stoker.admin.forms.checking import Checker, Misfit, WrongType
from stoker.admin.forms.wording import spelled
from stoker.errors import ArgumentError
from stoker.serialization import exact_json
from stoker.serialization.exact_json import Number
from stoker.values.times import seconds

_SYNONYMS = {
    **dict.fromkeys(["yes", "on", "1"], "true"),
    **dict.fromkeys(["no", "off", "0"], "false"),
    "none": "null",
}
_STARTS_LIKE_JSON = re.compile(r"""\[\s*(["'\[\]{]|-?[\d.]+\s*(,|\]$|$))|\{\s*(["'}]|\w+\s*:)""")
#: What a page cannot show, or a browser would not send back unchanged.
_UNTYPABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_DATE_AND_TIME = re.compile(
    r"(?i)(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:(?:T| +)(\d\d?)(:[\d:.]+) *(Z|UTC|[-+][\d:]+)?)?"
)
_LONGEST_ONE_LINE_JSON = 60


class TypedText:
    """The spellings of one parameter's values."""

    def __init__(self, checker: Checker, schema: Any) -> None:
        self._checker = checker
        self._schema = schema
        self._options = options = checker.options(schema)
        self._kinds = {each.get("type") for each in options}
        self._choices = [value for each in options for value in schemas.choices(each)]
        if self._choices and "null" in self._kinds:
            self._choices.append(None)
        self._is_untyped = any(map(schemas.is_untyped, options))
        self._formats = {each.get("format") for each in options}
        self.takes_text = any(map(schemas.is_free_text, options))
        self.takes_null = self._is_untyped or "null" in self._kinds or None in self._choices

    def takes(self, value: Any) -> bool:
        try:
            self._checker.fit(value, self._schema)
        except Misfit:
            return False
        return True

    def is_blank(self, text: str) -> bool:
        """Whether the text leaves the argument out. Spaces are a value where text is."""
        return not (text if self.takes_text else text.strip())

    def read(self, text: str, prepare: Callable[[Any], Any]) -> Any:
        """The first meaning of the text that fits, once `prepare` has seen it, or Misfit."""
        misfits = []
        for meaning in self._meanings(text):
            try:
                return self._checker.fit(prepare(meaning), self._schema)
            except Misfit as misfit:
                misfits.append(misfit)
        telling = (each for each in misfits if each.path or not isinstance(each, WrongType))
        raise next(telling, misfits[0])

    def write(self, value: Any) -> str:
        """The text that `read` takes for this value."""
        if isinstance(value, str) and not self._needs_quotes(value):
            return value
        text = json.dumps(value, ensure_ascii=False)
        if len(text) > _LONGEST_ONE_LINE_JSON:
            text = json.dumps(value, ensure_ascii=False, indent=2)
        return _UNTYPABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)

    def _needs_quotes(self, text: str) -> bool:
        """Whether the text would mean something other than itself."""
        if self.is_blank(text) or _UNTYPABLE.search(text):
            return True
        try:
            for meaning in self._meanings(text):
                if meaning == text:
                    return False
                with suppress(Misfit):
                    return bool(self._checker.fit(meaning, self._schema) != text)
        except Misfit:
            pass
        return self.takes_text

    def _meanings(self, text: str) -> Iterator[Any]:
        """What the text could mean, likeliest first."""
        bare = text.strip()
        takes_json = self._is_untyped or self._kinds & {"array", "object"}
        literal: Any = text
        try:
            literal = exact_json.loads(bare)
        except ArgumentError as error:
            if takes_json and (_STARTS_LIKE_JSON.match(bare) or bare.startswith(self._brackets)):
                raise Misfit(str(error)) from None
        else:
            # Quotes are part of the text, unless the text inside could not be sent without them.
            if isinstance(literal, str) and (self._is_untyped or self._needs_quotes(literal)):
                yield literal
                return
        same = [each for each in self._choices if text in (each, spelled(each))]
        yield from sorted(same, key=lambda each: isinstance(each, str))
        if bare == "None" and self.takes_text and self.takes_null:
            raise Misfit('could mean two things. Type null for no value, or "None" for the text')
        if self._is_untyped or (takes_json and isinstance(literal, dict | list)):
            yield literal
            if self._is_untyped or self._kinds >= {
                "array" if isinstance(literal, list) else "object"
            }:
                return
        yield from (each for each in self._choices if spelled(each) == bare)
        yield from (each for each in self._choices if spelled(each).lower() == bare.lower())
        if not isinstance(literal, str) and self._is_plainly(literal):
            yield literal
        if self.takes_text:
            yield text
        yield from _looser_meanings(bare)
        if "time" in self._formats:
            yield f"0{bare}"
        if "duration" in self._formats:
            with suppress(ArgumentError):
                yield f"PT{seconds(bare, 'It'):f}S"

    @property
    def _brackets(self) -> tuple[str, ...]:
        """How text starts that can only have been meant as JSON."""
        return () if self.takes_text else ("[", "{")

    def _is_plainly(self, literal: Any) -> bool:
        """Whether it goes before the text itself. The version 1.10 and the hash 12e3 do not."""
        if isinstance(literal, float):
            is_canonical = isinstance(literal, Number) and literal.text == repr(float(literal))
            return is_canonical and "number" in self._kinds
        return True


def _looser_meanings(bare: str) -> Iterator[Any]:
    word = bare.lower()
    # 1,000 is a thousand; 1,5 could be meant in two ways, and is refused.
    is_grouped = re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", word)
    number = word.replace(",", "") if is_grouped else word
    number = re.sub(r"^(-?)\+?0*(?=\d)", r"\1", re.sub(r"^(-?)\.", r"\g<1>0.", number))
    for spelling in (bare, word, number, _SYNONYMS.get(word, word)):
        with suppress(ArgumentError):
            meaning = exact_json.loads(spelling)
            # Lower case is for True and NULL. It must not change the text in a list.
            if spelling == bare or not isinstance(meaning, str | list | dict):
                yield meaning
    if found := _DATE_AND_TIME.fullmatch(bare):
        *day, hour, rest, zone = found.groups("")
        time = f"T{hour:0>2}{rest}{zone.upper().replace('UTC', 'Z')}" if hour else ""
        yield "-".join(part.zfill(2) for part in day) + time
    yield bare
