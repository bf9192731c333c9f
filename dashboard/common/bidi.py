"""Keeping users' text from reordering its neighbours on a page."""

import re

_LETTERS = "\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_CONTROLS = "\u2029-\u202e\u2066-\u2069"
_ANY = re.compile(f"[{_CONTROLS}{_LETTERS}]")
#: A character that changes the direction of what follows, or words that run from right to left.
_TURNING = re.compile(rf"([{_CONTROLS}])|[{_LETTERS}](?:[-\d .,:!?\u200c\u200d]*+[{_LETTERS}])*+")
# The first form is an element whose content is plain text, where a tag would show as typed.
_TEXT = re.compile(r"<(?:title|textarea|option|script)\b[^<]*|(>[^<]+)")


def in_order(html: str) -> str:
    """Direction controls spelled out, and right-to-left words isolated. Attributes are kept."""
    if not _ANY.search(html):
        return html
    return _TEXT.sub(lambda found: _TURNING.sub(_contain, found[1]) if found[1] else found[0], html)


def _contain(found: re.Match[str]) -> str:
    return ascii(found[1])[1:-1] if found[1] else f"<bdi>{found[0]}</bdi>"
