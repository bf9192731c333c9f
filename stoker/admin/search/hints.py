"""Hints on what a search that found nothing may have meant. They never change the search."""

from __future__ import annotations

import re

from stoker.admin.search.parser import QUALIFIERS, terms

# An argument in the form that job lists show: feed="eu", limit=5
_PAIR = re.compile(
    r'(?<!\S)(?i:args\.)?(\w[\w.]*+)\s*+==?\s*+("(?:[^"\\]|\\.)*+"|[^\s"\[{][^\s,]*+),?(?!\S)'
)
_NESTED = re.compile(r"\w+=[\[{]")
_LOGIC = re.compile(r"[-!][A-Za-z][\w.]*:|[\w.]+!=|(?:AND|NOT|OR)$")


def hint(search: str) -> str:
    words = {term.start: term.value for term in terms(search) if not (term.name or term.quoted)}
    for word in words.values():
        if _LOGIC.match(word):
            return f"{word} was looked for as text: a job must match every term, and none excludes."
        if _NESTED.match(word):
            return "To find a value in a list or an object, give its path: args.customer.id:42."

    def rewritten(as_qualifiers: bool) -> str:
        def term(pair: re.Match[str]) -> str:
            prefix = "" if as_qualifiers and pair[1].lower() in QUALIFIERS else "args."
            return f"{prefix}{pair[1]}:{pair[2]}" if pair.start() in words else pair[0]

        return _PAIR.sub(term, search)

    meant = dict.fromkeys(each.strip() for each in map(rewritten, (True, False)) if each != search)
    return f"Did you mean {' or '.join(meant)}?" if meant else ""
