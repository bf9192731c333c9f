"""The tables in which claims keep count of limits and of fair keys' turns."""

from sqlalchemy import Double, Index, Integer, Text

from stoker.storage.schema.parts import Id, key, keyed_table, required

# Besides Processing jobs, two kinds of row count against a limit: recent starts ('rate'), and
# runs that were taken from a silent server, which may be cut off but still running them ('slot').
permits = keyed_table(
    "stoker_permits",
    key("task"),
    key("limit_key"),
    key("kind"),
    key("expires_at", Double),
    required("used", Integer),
    required("last_taken_at", Double),
    Index("stoker_permits_expiry", "expires_at"),
)

# The fair key that had the last turn in a lane, as JSON by rank. All servers go on from there.
turns = keyed_table(
    "stoker_turns", key("queue"), key("task"), key("handling", Integer), required("last_keys", Text)
)

# What each server's code says about a limit that tasks share: a `SharedLimit`, as JSON.
shared_limits = keyed_table(
    "stoker_shared_limits", key("name"), key("server_id", Id), required("definition", Text)
)

# The tasks that a shared limit is refusing, and since when. `rank` is that of their first job.
limit_waits = keyed_table(
    "stoker_limit_waits",
    key("name"),
    key("task"),
    required("rank", Integer),
    required("since", Double),
    required("expires_at", Double),
)
