"""Showing in one quick pass that a text holds no secret, so that it need not be searched.

These tests may answer yes for harmless text, but never no for text in which the redactor would
find something. test_prefilter.py checks that, so extend it when the redactor learns a new form.
"""

from collections.abc import Callable
from functools import cache, cached_property

from pydantic_core import SchemaError, SchemaValidator, core_schema

from stoker.redaction.commands import PROGRAMS
from stoker.redaction.names import SecretNames

#: Characters outside ASCII whose case folding has an ASCII letter, as "ß" becomes "ss".
FOLDS_TO_ASCII = r"[\u00df\u0130\u0149\u017f\u01f0\u1e96-\u1e9a\u1e9e\u212a\ufb00-\ufb06]"
_NOT_ASCII = r"[^\x00-\x7f]"
#: What may stand between the words of a name, also as JSON escapes it.
_SEPARATOR = r'(?:[^a-zA-Z0-9"]|\\[bfnrt"])*'


class Prefilter:
    def __init__(self, names: SecretNames) -> None:
        # Whatever holds "apikey" also holds "key".
        stems = sorted(name for name in names.stems if sum(n in name for n in names.stems) == 1)
        spelled = [_in_any_case(stem, _SEPARATOR) for stem in stems if stem.isascii()]
        others = FOLDS_TO_ASCII if len(spelled) == len(stems) else _NOT_ASCII
        self._name = f"(?:{'|'.join([*spelled, others])})"
        self._abbreviations = "|".join(map(_in_any_case, sorted(names.abbreviations)))

    def suspects_text(self, text: str) -> bool:
        """Whether free text may hold a secret in a URL, a form, a command or JSON."""
        has_option = "-" in text and (" " in text or "," in text)
        if has_option or "=" in text or '"' in text or ":" in text:
            # Text with a lone surrogate matches no pattern.
            return self._in_text(text) or not (text.isascii() or _is_unicode(text))
        return False

    @cached_property
    def suspects_stored(self) -> Callable[[str], bool]:
        """Whether stored JSON may hold a secret, or anything else that is not shown as it is."""
        word = self._name_and_rest('[^" ]')
        key = self._name_and_rest(r'[^"]', r'|\\"')
        label = rf'"(?:[nN]ame|[kK]ey)"\s*:\s*"[^" ]*{word}"'
        return self._search_in_two_steps(
            rf'{key}"\s*:',  # A key, also of JSON inside a string
            rf"{word} *[=:]",  # A parameter, a variable, or a key in YAML or a printed dict
            rf'\[\s*"[^" ]*{word}"\s*,',  # The name in a pair
            rf'{label}(?s:.*)"[vV]alue"|"[vV]alue"(?s:.*){label}',
            r'://[^ /:"]*:(?:[^ "]|\\")*@',  # The password in a URL
            *_in_commands(word),
            r'"\$secret"|"\$unstored"|"\$detailed"(?s:.*)"copies"',
            r"\\u|\\/",  # Escapes that could disguise any of the above
            "NaN|Infinity",
        )

    @cached_property
    def _in_text(self) -> Callable[[str], bool]:
        word, key = self._name_and_rest('[^" ]'), self._name_and_rest('[^"]')
        return self._search_in_two_steps(
            rf"{word} *[=:]", f'{key}" ?:', "://[^ /:]*:[^ ]*@", *_in_commands(word)
        )

    def _search_in_two_steps(self, *patterns: str) -> Callable[[str], bool]:
        """The patterns that spell out the names take megabytes, so they wait until one is seen."""
        unnamed = (pattern for pattern in patterns if self._name not in pattern)
        roughly = _search(self._name_and_rest('[^"]'), *unnamed)
        exactly = cache(lambda: _search(*patterns))
        return lambda text: roughly(text) and exactly()(text)

    def _name_and_rest(self, characters: str, escapes: str = "") -> str:
        """A secret name and any such characters. No letter continues an abbreviation."""
        rest = f"(?:{characters}{escapes})*"
        if not self._abbreviations:
            return self._name + rest
        end_of_word = f"(?:[{characters}--a-z]{escapes})"
        return f"(?:{self._name}{rest}|(?:{self._abbreviations})(?:{end_of_word}{rest})?)"


def _in_commands(word: str) -> tuple[str, ...]:
    option = r"""(?:^|[ \t\n'"\x00]|\\[nt])-"""
    return (
        rf'{option}(?:-?[A-Za-z][^" ]*|-)?{word}(?:[ "]|$)',
        rf"(?:{PROGRAMS})(?s:.*){option}[a-zA-Z-]",
        rf"{option}(?:H|-header)",
    )


def _in_any_case(word: str, separator: str = "") -> str:
    return separator.join(f"[{letter}{letter.upper()}]" for letter in word)


def _search(*patterns: str) -> Callable[[str], bool]:
    """Use pydantic's regex engine, which reads each byte once. `re` is many times slower."""
    schema = core_schema.str_schema(pattern="|".join(patterns), regex_engine="rust-regex")
    try:
        return SchemaValidator(schema).isinstance_python
    except SchemaError:
        # There are too many names for one pattern.
        return lambda _text: True


_is_unicode = _search("^")
