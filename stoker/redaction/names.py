"""Deciding whether a name, such as `apiKey`, `PGPASSWORD` or `db_pass`, is that of a secret."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import accumulate

DEFAULT_SECRET_NAMES = (
    "password",
    "passwd",
    "pwd",
    "passphrase",
    "passcode",
    "token",
    "secret",
    "key",
    "authorization",
    "authorisation",
    "auth",
    "bearer",
    "jwt",
    "credential",
    "cookie",
    # Spelled out because they count even where "key" or "token" alone does not.
    "api_key",
    "access_key",
    "private_key",
    "secret_key",
    "access_token",
    "api_token",
    "auth_token",
    "refresh_token",
    "api_secret",
    "client_secret",
)
#: A list that has one of these names has its other spellings too.
_SPELLINGS = {"password": ("passwd", "pwd", "passhash", "pwhash")}
#: These are parts of other words too, so they count only at the end of a word.
_ABBREVIATIONS = {"password": ("pass", "passw", "pswd", "psw", "pw"), "credential": ("creds",)}

#: A shorter name ends too many ordinary words, as "key" ends "monkey", unless it has no vowel.
_SHORTEST_ENDING = 5
#: What may stand before a short name in one word, as in "sshkey".
_OWNERS = (
    "access|account|admin|aes|api|app|auth|aws|basic|client|consumer|crypto|customer|db|deploy"
    "|encryption|gpg|hmac|http|licen[cs]e|master|new|old|openai|pass|pgp|priv|private|proxy|root"
    "|rsa|secret|server|service|session|shared|sign|signing|ssh|ssl|stripe|tls|user"
)
#: What may follow a name and leave it a secret, as in "tokenvalue" and "db_pass_old".
_FORMS = (
    "again|b|base|confirm|confirmation|data|dev|enc|encrypted|hash|hashed|header|json|new|old"
    "|pem|plain|prod|readonly|repeat|replica|ro|rw|staging|str|string|value"
)
#: What makes an ordinary word of "pass", as in "bypass" and "first_pass". These are few, whereas
#: any system may have a password.
_KINDS_OF_PASS = re.compile(
    "all|annual|ask|backward|band|boarding|bus|by|com|compiler|day|did|each|encom|final|first"
    "|forward|gate|gitask|has|high|is|last|low|mountain|multi|must|n|nd|next|one|over|per|qc|rd"
    "|render|season|second|should|single|ski|st|sub|sur|th|third|tres|two|under"
)
#: Whole names that hold a secret name. primary_key is left out: Azure uses it for secrets.
_HARMLESS = re.compile(
    r"(sort|foreign|partition|cache|routing|object|idempotency)_?keys?"
    r"|((max|min|num|total)(_\w+)?|n|prompt|completion|input|output|reasoning)_?tokens"
    r"|((max|prompt|completion|input|output|total)_?)?tokens?_?(count|limit|usage|used|budget)"
)
_ORDINARY_WORD = re.compile(
    r"(betoken|tiktoken|subtoken|nonsecret|keyvalue|\w+bearer|(de|pre|re)authori[sz]ation)s?"
)
_WORD_BREAK = re.compile(
    r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)"
)
_KEY_OF_A_SERVICE = re.compile(rf"(?i:(?<![a-z])(?:{_OWNERS})[_.-]?keys?)$|[A-Z\d]_KEYS?$")
_FORM = re.compile(_FORMS)
_NO_VOWEL = re.compile("[b-df-hj-np-tv-xz]{3,}")


class _Answers(dict[str, bool]):
    """A bounded cache. Unlike `lru_cache`, it can leave out long keys at no cost to the others."""

    def __init__(self, decide: Callable[[str], bool]) -> None:
        self._decide = decide

    def __missing__(self, name: str) -> bool:
        answer = self._decide(name)
        if len(self) >= 4096:
            self.clear()
        if len(name) <= 100:
            self[name] = answer
        return answer


class SecretNames:
    def __init__(self, names: Iterable[str]) -> None:
        listed = {"".join(words_of(name)) for name in names} - {""}
        #: Case-folded, and with only letters and digits.
        self.stems = frozenset(listed.union(*(_SPELLINGS.get(name, ()) for name in listed)))
        self.abbreviations = tuple(each for name in listed for each in _ABBREVIATIONS.get(name, ()))
        self._whole = frozenset(name + ending for name in self.stems for ending in ("", "s", "es"))
        self._longest = max(map(len, self._whole), default=0)
        self.matches: Callable[[str], bool] = _Answers(self._matches).__getitem__

    @cached_property
    def without_key(self) -> "SecretNames":
        """For places where a "key" is mostly a path or an id."""
        return SecretNames(self.stems - {"key"})

    def surely_matches(self, name: str) -> bool:
        """Like `matches`, but of keys only such as `signing_key` and `SENDGRID_KEY` count."""
        return self.matches(name) and bool(
            self.without_key.matches(name) or _KEY_OF_A_SERVICE.search(name)
        )

    def is_at_end_of(self, name: str) -> bool:
        """Whether its last word is secret, or completes a name of several words."""
        words = [word for word in words_of(name) if not (word.isdigit() or _FORM.fullmatch(word))]
        return self.matches("".join(words[-1:])) or not self.matches("_".join(words[:-1]))

    def _matches(self, name: str) -> bool:
        words = words_of(name)
        if _HARMLESS.fullmatch("_".join(words)):
            return "".join(words) in self._whole
        return (
            self._spelled_by_whole_words(words)
            or any(self._in_word.search(w) and not _ORDINARY_WORD.fullmatch(w) for w in words)
            or self._is_abbreviated([word for word in words if not word.isdigit()])
        )

    def _spelled_by_whole_words(self, words: list[str]) -> bool:
        joined, breaks = "".join(words), [0, *accumulate(map(len, words))]
        return any(
            joined[start:end] in self._whole
            for index, start in enumerate(breaks)
            for end in breaks[index + 1 : index + 1 + self._longest]
        )

    @cached_property
    def _in_word(self) -> re.Pattern[str]:
        """It finds a name that is run together with other words."""
        long = {n for n in self.stems if len(n) >= _SHORTEST_ENDING or _NO_VOWEL.fullmatch(n)}
        endings = f"{_any_of(long)}|(?:^|{_OWNERS}){_any_of(self.stems - long)}"
        anywhere = _any_of(self.stems & {"password", "passwd", "passphrase"})
        return re.compile(f"(?:{endings})(?:e?s)?(?:{_FORMS})?$|{anywhere}(?!less)")

    def _is_abbreviated(self, words: list[str]) -> bool:
        """It must be what the name stands for: "db_pass" is a password, but "pass_rate" a rate."""
        while words and _FORM.fullmatch(words[-1]):
            words.pop()
        before, last = ["", "", *words][-2:]
        if last.endswith("pass") and _KINDS_OF_PASS.fullmatch(last.removesuffix("pass") or before):
            return False
        return last.endswith(self.abbreviations)


def words_of(name: str) -> list[str]:
    return [word.casefold() for word in _WORD_BREAK.split(name) if word]


def _any_of(names: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(names))) or '(?!)'})"
