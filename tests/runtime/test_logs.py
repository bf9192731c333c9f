import logging
from datetime import UTC, datetime

from stoker.runtime import logs
from stoker.settings import Settings


def test_text_logs_give_their_time_with_its_offset():
    record = logging.makeLogRecord({"msg": "ready", "created": 1_800_000_000})
    line = logs.TextLines(Settings()).format(record)
    assert datetime.fromisoformat(line[:24]) == datetime.fromtimestamp(1_800_000_000, UTC)
