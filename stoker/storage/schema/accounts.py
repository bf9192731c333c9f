"""The tables behind signing in. They hold hashes only, never a password or a token."""

from sqlalchemy import Double, Index, Integer, Text

from stoker.storage.schema.queue import Name, key, keyed_table, required

users = keyed_table(
    "stoker_users",
    key("name"),
    required("role", Text),
    required("created_at", Double),
    required("password_hash", Text),
)

tokens = keyed_table(
    "stoker_tokens",
    key("name"),
    required("role", Text),
    required("created_at", Double),
    required("digest", Name),
    Index("stoker_tokens_digest", "digest", unique=True),
)

sessions = keyed_table(
    "stoker_sessions",
    key("digest"),
    required("kind", Text),
    required("name", Text),
    # The credential behind it, such as a password's hash. The session ends when that changes.
    required("basis", Text),
    required("expires_at", Double),
    Index("stoker_sessions_expiry", "expires_at"),
)

# Keyed by a digest of the name that was typed, which may have been a password.
sign_in_attempts = keyed_table(
    "stoker_sign_in_attempts",
    key("digest"),
    required("attempts", Integer),
    required("expires_at", Double),
    Index("stoker_sign_in_attempts_expiry", "expires_at"),
)
