import logging
from datetime import UTC, datetime

from stoker.runtime import logs
from stoker.settings import Settings


def test_text_logs_give_their_time_with_its_offset():
    record = logging.makeLogRecord({"msg": "ready", "created": 1_800_000_000})
    line = logs.TextLines(Settings()).format(record)
    assert datetime.fromisoformat(line[:24]) == datetime.fromtimestamp(1_800_000_000, UTC)


def test_text_logs_follow_the_clock_forwards_and_backwards():
    lines = logs.TextLines(Settings())
    for created in (100.0, 100.999, 101.0, 99.5, 100.5):
        line = lines.format(logging.makeLogRecord({"msg": "ready", "created": created}))
        assert datetime.fromisoformat(line[:24]).timestamp() == int(created)


def test_text_logs_escape_control_characters_and_indent_further_lines():
    record = logging.makeLogRecord({"msg": "a\x1b\x85\tb\nc", "levelname": "INFO"})
    assert logs.TextLines(Settings()).format(record)[25:] == "INFO    a\\x1b\\x85\tb\n    c"
