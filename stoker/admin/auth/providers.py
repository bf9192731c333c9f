"""What an identity provider's claims prove, and where in them a value is found."""

import re
from collections.abc import Iterator, Mapping

from stoker.values.text import trim
from stoker.values.users import fold_ascii_case

Claims = Mapping[str, object]

#: Anyone can open a personal account at these with a work address, and keep it after leaving.
#: Slack and Salesforce are left out: there a company's own app admits only that company's people.
_PUBLIC_ISSUER = re.compile(
    r"(https://)?(accounts\.google\.com|(appleid|account)\.apple\.com|gitlab\.com"
    r"|www\.(facebook|linkedin|paypal|paypalobjects|dropbox)\.com"
    r"|api\.login\.yahoo\.com|id\.twitch\.tv|discord\.com|huggingface\.co|codeberg\.org"
    # The tenant of Microsoft's personal accounts.
    r"|login\.live\.com|login\.microsoftonline\.com/9188040d-6c67-4c5b-b112-36a304b66dad)(/.*)?"
)
#: Brokers pass such accounts on. Auth0 says where each is from in `sub`.
_AUTH0_SOCIAL = re.compile(r"(google-oauth2|apple|facebook|github|linkedin|twitter|windowslive)\|")
#: Where Cognito, Entra, Keycloak, Dex and Firebase say so.
_SOURCE_CLAIMS = (
    "identities.providerType",
    "idp",
    "identity_provider",
    "federated_claims.connector_id",
    "firebase.sign_in_provider",
)
_SOCIAL = re.compile(
    r"(signinwith|loginwith)?(google|apple|amazon|facebook|github|linkedin|twitter|live)(\.com)?"
)


def is_public(issuer: object) -> bool:
    return bool(_PUBLIC_ISSUER.fullmatch(str(issuer).lower()))


def may_be_personal(claims: Claims) -> bool:
    """Whether the account's address says nothing about where its owner works."""
    sources = (name for path in _SOURCE_CLAIMS for name in values_of(claims, path))
    return (
        is_public(claims.get("iss"))
        or bool(_AUTH0_SOCIAL.match(str(claims.get("sub"))))
        or any(map(_SOCIAL.fullmatch, sources))
    )


def verified_email(claims: Claims) -> str | None:
    if claims.get("email_verified") not in (True, "true"):
        return None
    email = fold_ascii_case(trim(str(claims.get("email") or ""), 320))
    mailbox, _, domain = email.partition("@")
    # People may choose their own address, so it must not pass for role:NAME or group:NAME.
    return email if mailbox and domain and ":" not in mailbox else None


def values_of(claims: object, path: str) -> Iterator[str]:
    """The names in a claim. A dot in the path leads into an object, or is part of a key."""
    if isinstance(claims, list):
        for item in claims:
            yield from values_of(item, path)
    elif isinstance(claims, Mapping):
        for key, value in claims.items():
            if path == key:
                yield from _names_in(value)
            elif path.startswith(f"{key}."):
                yield from values_of(value, path.removeprefix(f"{key}."))


def paths_in(claims: Claims, depth: int = 3) -> Iterator[str]:
    for key, value in claims.items():
        if isinstance(value, Mapping) and value and depth:
            yield from (f"{key}.{path}" for path in paths_in(value, depth - 1))
        else:
            yield key


def _names_in(value: object) -> list[str]:
    # Zitadel sends roles as the keys of an object.
    names = value if isinstance(value, list | Mapping) else [value]
    return [fold_ascii_case(each) for each in names if isinstance(each, str) and each.strip()]
