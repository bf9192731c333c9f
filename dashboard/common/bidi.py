"""Keeping users' right-to-left text from reordering the text around it on a page."""

import re

_RTL_LETTERS = (
    "\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
)
_CONTROLS = "\u2029-\u202e\u2066-\u2069"
_ANY = re.compile(f"[{_CONTROLS}{_RTL_LETTERS}]")
#: A character that changes the direction of what follows, or words that run from right to left.
_DIRECTIONAL = re.compile(
    rf"([{_CONTROLS}])|[{_RTL_LETTERS}](?:[-\d .,:!?\u200c\u200d]*+[{_RTL_LETTERS}])*+"
)
# Group 1 is the text after a tag. Elements that would show <bdi> literally are matched without it.
_TEXT = re.compile(r"<(?:title|textarea|option|script)\b[^<]*|(>[^<]+)")


def isolate_directions(html: str) -> str:
    """Escape direction controls and wrap right-to-left words in <bdi>, outside attributes."""
    if not _ANY.search(html):
        return html
    return _TEXT.sub(
        lambda found: _DIRECTIONAL.sub(_isolate, found[1]) if found[1] else found[0], html
    )


def _isolate(found: re.Match[str]) -> str:
    return ascii(found[1])[1:-1] if found[1] else f"<bdi>{found[0]}</bdi>"
