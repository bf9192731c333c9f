"""Showing in one quick pass that a text holds no secret, so that it need not be searched.

These tests may answer yes for harmless text, but never no for text in which the redactor would
find something. test_prefilter.py checks that, so extend it when the redactor learns a new form.
"""

from collections.abc import Callable, Collection
from functools import cached_property

from pydantic_core import SchemaError, SchemaValidator, core_schema

#: Characters outside ASCII whose case folding has an ASCII letter, as "ß" becomes "ss".
FOLDS_TO_ASCII = r"[\u00df\u0130\u0149\u017f\u01f0\u1e96-\u1e9a\u1e9e\u212a\ufb00-\ufb06]"
_NOT_ASCII = r"[^\x00-\x7f]"
#: What may stand between the words of a name, also as JSON escapes it.
_SEPARATOR = r'(?:[^a-zA-Z0-9"]|\\[bfnrt"])*'


class Prefilter:
    def __init__(self, names: Collection[str]) -> None:
        """The names must be case-folded, and hold only letters and digits."""
        # Whatever holds "apikey" also holds "key".
        stems = sorted(name for name in names if sum(other in name for other in names) == 1)
        spelled = [
            _SEPARATOR.join(f"[{letter}{letter.upper()}]" for letter in stem)
            for stem in stems
            if stem.isascii()
        ]
        others = FOLDS_TO_ASCII if len(spelled) == len(stems) else _NOT_ASCII
        self._name = f"(?:{'|'.join([*spelled, others])})"

    def suspects_text(self, text: str) -> bool:
        """Whether free text may hold a secret in a URL, a form or JSON."""
        if "=" in text or '"' in text or "://" in text:
            # Text with a lone surrogate matches no pattern.
            return self._in_text(text) or not (text.isascii() or _is_unicode(text))
        return False

    @cached_property
    def suspects_stored(self) -> Callable[[str], bool]:
        """Whether stored JSON may hold a secret, or anything else that is not shown as it is."""
        return _search(
            rf'{self._name}(?:[^"]|\\")*"\s*:',  # A key, also of JSON inside a string
            rf'{self._name}[^" ]*=',  # A parameter of a URL or a form
            rf'\[\s*"[^" ]*{self._name}[^" ]*"\s*,',  # The name in a pair
            r'://[^ /:"]*:(?:[^ "]|\\")*@',  # The password in a URL
            r'"\$secret"|"\$unstored"|"\$detailed"(?s:.*)"copies"',
            r"\\u|\\/",  # Escapes that could disguise any of the above
            "NaN|Infinity",
        )

    @cached_property
    def _in_text(self) -> Callable[[str], bool]:
        return _search(rf'{self._name}(?:[^" ]*=|[^"]*" ?:)', "://[^ /:]*:[^ ]*@")


def _search(*patterns: str) -> Callable[[str], bool]:
    """Use pydantic's regex engine, which reads each byte once. `re` is many times slower."""
    schema = core_schema.str_schema(pattern="|".join(patterns), regex_engine="rust-regex")
    try:
        return SchemaValidator(schema).isinstance_python
    except SchemaError:
        # There are too many names for one pattern.
        return lambda _text: True


_is_unicode = _search("^")
