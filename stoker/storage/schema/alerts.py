"""The tables through which any number of watchers agree on alerts and send each one once."""

from sqlalchemy import Boolean, Column, Double, Index, Text

from stoker.storage.schema.queue import (
    Id,
    Name,
    key,
    keyed_table,
    partial_index,
    required,
    serial_table,
    zeroed,
)

OPEN = "cleared_at IS NULL"

alerts = serial_table(
    "stoker_alerts",
    required("opened_at", Double),
    Column("cleared_at", Double),
    required("key", Name),
    *(required(name, Text) for name in ("kind", "subject", "sentence", "remedy", "path")),
    required("jobs", Id),
    partial_index("stoker_alerts_open", "id", OPEN),
    partial_index("stoker_alerts_cleared", "cleared_at id", "cleared_at IS NOT NULL"),
)

# Events are written under one lock, so they become visible in the order of their ids.
alert_events = serial_table(
    "stoker_alert_events",
    required("at", Double),
    required("alert_id", Id),
    required("clears", Boolean),
    Index("stoker_alert_events_alert", "alert_id"),
)

# One row for each alert URL that some process has. The URL itself is never stored.
alert_channels = keyed_table(
    "stoker_alert_channels",
    key("digest"),
    required("name", Text),
    required("created_at", Double),
    # The id of the last event that was sent to it.
    zeroed("told", Id),
    # Nobody sends before this time: another process is sending, or the last try failed.
    zeroed("next_at", Double),
    zeroed("failures"),
    Column("delivered_at", Double),
    Column("error", Text),
)

# Settings on which all watchers must agree, as JSON.
alert_settings = keyed_table("stoker_alert_settings", key("name"), required("value", Text))
