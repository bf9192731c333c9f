"""Matching an identity provider's claims against the lists of operators and viewers.

An entry of a list is an email address, an @domain, role:NAME or group:NAME.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from stoker.settings import Settings
from stoker.values.text import MAX_NAME_LENGTH, trim
from stoker.values.users import MEMBERSHIPS, Role, fold_ascii_case

Claims = Mapping[str, object]

EMAIL_CLAIMS = frozenset({"email", "email_verified"})


@dataclass(frozen=True, slots=True)
class Identity:
    name: str
    #: The entries that would let this person in.
    entries: frozenset[str]


class AllowList:
    def __init__(self, settings: Settings) -> None:
        self._operators = frozenset(settings.oidc_operators)
        self._listed = self._operators.union(settings.oidc_viewers)
        #: The claims that are needed to check the lists.
        self.claims = frozenset(claim for entry in self._listed for claim in _claims_for(entry))

    def identify(self, claims: Claims) -> Identity:
        memberships = self._listed.intersection(
            f"{kind}:{name}"
            for kind, claim in MEMBERSHIPS.items()
            for name in _values(claims, claim)
        )
        if email := verified_email(claims):
            return Identity(email, memberships | {email, email[email.index("@") :]})
        # People can choose this name, so the audit log also gets the provider's id for them.
        chosen = claims.get("preferred_username") or claims.get("email") or "unnamed"
        name = f"{str(chosen)[:80]} ({claims.get('oid') or claims['sub']})"
        return Identity(trim(name, MAX_NAME_LENGTH), memberships)

    def role(self, entries: Collection[str]) -> Role | None:
        """The most specific matching entry decides. On a tie, the role is operator."""
        found = self._listed.intersection(entries)
        if not found:
            return None
        deciding = min(found, key=lambda entry: (_breadth(entry), entry not in self._operators))
        return "operator" if deciding in self._operators else "viewer"


def verified_email(claims: Claims) -> str | None:
    if claims.get("email_verified") not in (True, "true"):
        return None
    email = fold_ascii_case(trim(str(claims.get("email") or ""), 320))
    mailbox, _, domain = email.partition("@")
    # People may choose their own address, so it must not pass for role:NAME or group:NAME.
    return email if mailbox and domain and ":" not in mailbox else None


def _values(claims: Claims, claim: str) -> list[str]:
    given = claims.get(claim)
    values = given if isinstance(given, list) else [given]
    return [fold_ascii_case(each) for each in values if isinstance(each, str) and each.strip()]


def _claims_for(entry: str) -> Collection[str]:
    claim = MEMBERSHIPS.get(entry.partition(":")[0])
    return [claim] if claim else EMAIL_CLAIMS


def _breadth(entry: str) -> int:
    if entry.startswith("@"):
        return 2
    return 0 if _claims_for(entry) == EMAIL_CLAIMS else 1
