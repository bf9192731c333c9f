"""Matching an identity provider's claims against the lists of operators and viewers.

An entry of a list is an email address, an @domain, role:NAME or group:NAME.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from stoker.admin.auth import providers
from stoker.admin.auth.providers import Claims, values_of, verified_email
from stoker.settings import Settings
from stoker.values.text import MAX_NAME_LENGTH, trim
from stoker.values.users import MEMBERSHIPS, Role

#: With a domain, this records in a session that the `hd` claim named it.
_PROVEN = "hd:"


@dataclass(frozen=True, slots=True)
class Identity:
    name: str
    #: The entries that would let this person in.
    entries: frozenset[str]
    #: Why their address counts for less than they may expect.
    doubt: str = ""


class AllowList:
    """Its methods take the claims of the ID token, followed by those of userinfo, if any."""

    def __init__(self, settings: Settings) -> None:
        self._operators = frozenset(settings.oidc_operators)
        self._listed = self._operators.union(settings.oidc_viewers)
        self._is_public = providers.is_public(settings.oidc_issuer)
        kinds = set(map(_kind, self._listed))
        self._has_domains = "domain" in kinds
        self._needs_email = self._has_domains or "address" in kinds
        named = {"role": settings.oidc_roles_claim, "group": settings.oidc_groups_claim}
        #: The claims to read for each kind of membership that the lists use.
        self._claims = {kind: paths for kind, paths in named.items() if kind in kinds}

    @property
    def membership_scopes(self) -> set[str]:
        """The scopes without which some providers leave out roles and groups."""
        return {
            name for kind, paths in self._claims.items() for name in (MEMBERSHIPS[kind], *paths)
        }

    def needs_userinfo(self, token: Claims) -> bool:
        paths = [path for paths in self._claims.values() for path in paths]
        if self._has_domains and providers.may_be_personal(token):
            paths.append("hd")
        lacks_email = self._needs_email and not verified_email(token)
        return lacks_email or not all(any(values_of(token, path)) for path in paths)

    def identify(self, sources: Sequence[Claims]) -> Identity:
        memberships = self._listed.intersection(
            f"{kind}:{name}" for kind in self._claims for name in self._held(kind, sources)
        )
        # An email address and its verification must come from the same source.
        if not (email := next(filter(None, map(verified_email, sources)), None)):
            doubt = "The provider did not verify an email address, so only roles and groups count."
            return Identity(_chosen_name(sources), memberships, doubt if self._needs_email else "")
        entries, domain = memberships | {email}, email[email.index("@") :]
        if hosted := next(values_of(list(sources), "hd"), None):
            return Identity(email, entries | {f"@{hosted}", f"{_PROVEN}@{hosted}"})
        if not any(map(providers.may_be_personal, sources)):
            return Identity(email, entries | {domain})
        doubt = (
            f"The provider does not say that {domain[1:]} manages this account (in the hd claim), "
            "so it may be a personal one. Sign in with your work account or, if this is it, ask "
            "to be listed by address, role or group."
        )
        return Identity(email, entries, doubt if domain in self._listed else "")

    def role(self, entries: Collection[str]) -> Role | None:
        """The most specific matching entry decides. On a tie, the role is operator."""
        found = self._listed.intersection(entries)
        if self._is_public:
            # A session that release 0.1.0 began has a domain that nothing proved.
            found -= {each for each in found if each[0] == "@" and _PROVEN + each not in entries}
        if not found:
            return None
        deciding = min(found, key=lambda entry: (_breadth(entry), entry not in self._operators))
        return "operator" if deciding in self._operators else "viewer"

    def explain(self, sources: Sequence[Claims]) -> Iterator[str]:
        """Sentences for the log, on what the provider sent for a person whom no entry matched."""
        if hosted := next(values_of(list(sources), "hd"), None):
            yield f"Their domain (the hd claim) is {hosted!r}."
        for kind, paths in self._claims.items():
            if held := self._held(kind, sources):
                yield f"Their {kind}s are {trim(repr(held), 1000)}."
            else:
                yield f"There is no {kind} in the claim {' or '.join(paths)} (oidc_{kind}s_claim)."
        if not all(self._held(kind, sources) for kind in self._claims):
            sent = sorted({path for claims in sources for path in providers.paths_in(claims)})
            yield f"The provider sent the claims {trim(repr(sent), 2000)}."

    def _held(self, kind: str, sources: Sequence[Claims]) -> list[str]:
        paths = self._claims[kind]
        return sorted({name for path in paths for name in values_of(list(sources), path)})


def _chosen_name(sources: Sequence[Claims]) -> str:
    """People can choose this name, so the audit log also gets the provider's id for them."""
    claims = {**sources[-1], **sources[0]}
    chosen = claims.get("preferred_username") or claims.get("email") or "unnamed"
    return trim(f"{str(chosen)[:80]} ({claims.get('oid') or claims['sub']})", MAX_NAME_LENGTH)


def _kind(entry: str) -> str:
    if (prefix := entry.partition(":")[0]) in MEMBERSHIPS:
        return prefix
    return "domain" if entry.startswith("@") else "address"


def _breadth(entry: str) -> int:
    return {"address": 0, "domain": 2}.get(_kind(entry), 1)
