"""The text of alert messages."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from stoker.values.alerts import AlertEvent, AlertKind
from stoker.values.times import humanise

#: If more than this many alerts of one kind open or clear together, they share a message.
_LISTED = 3
_GAP = "\N{ZERO WIDTH SPACE}"
_LOOKALIKES = str.maketrans(
    {
        "*": "\N{ASTERISK OPERATOR}",
        "`": "\N{MODIFIER LETTER GRAVE ACCENT}",
        "~": "\N{TILDE OPERATOR}",
        "\\": "\N{SET MINUS}",
    }
)
# The start of a mention, tag, entity, link, spoiler or emoji, or of a line that may be a command.
_STARTS_MARKUP = re.compile(r"[@<\[\]|]|[&:](?=[\w#])|^(?=\W)")
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True, slots=True)
class Message:
    title: str
    body: str
    clears: bool
    #: An alert's opening and clearing share this id, for services that track incidents.
    incident: str


def one_line(text: str) -> str:
    return "".join(c for c in " ".join(text.split()) if c.isprintable())


def escape_markup(text: str) -> str:
    """Return text that looks the same, but in which no chat service finds markup or a mention.

    Each service has its own markup, and several apply it even to messages sent as plain text.
    """
    spaced = _STARTS_MARKUP.sub(rf"\g<0>{_GAP}", one_line(text).translate(_LOOKALIKES))
    return _EMPHASIS.sub("\N{MODIFIER LETTER LOW MACRON}", spaced)


def next_to_send(events: Sequence[AlertEvent]) -> Sequence[AlertEvent]:
    """The events for the next message: the first alone, or a long series of its kind."""
    like_first = (events[0].alert.kind, events[0].clears)
    alike = list(takewhile(lambda event: (event.alert.kind, event.clears) == like_first, events))
    return alike if len(alike) > _LISTED else alike[:1]


def compose(
    events: Sequence[AlertEvent], environment: str, address: str, quote: Callable[[str], str]
) -> Message:
    """`quote` is applied to every part that may hold a user's text."""
    alert, clears = events[0].alert, events[0].clears
    if len(events) > 1:
        subject, path = f"{len(events):,} alerts", "/alerts"
        worst = sorted((event.alert for event in events), key=lambda each: (-each.jobs, each.id))
        lines = [each.sentence[:200] for each in worst[:_LISTED]]
        alert = worst[0]
        lines.append(f"And {len(events) - _LISTED:,} more.")
    else:
        subject, path = alert.subject, alert.path
        lines = [alert.sentence] if clears else [alert.sentence, alert.remedy]
    if clears:
        lasted = humanise(events[0].at - alert.opened_at.timestamp())
        lines[0] = f"This is over, after {lasted}: {lines[0]}"
    source = f"Stoker {quote(environment)}" if environment else "Stoker"
    heading = f"Cleared: {alert.kind.label}" if clears else alert.kind.label
    if subject and alert.kind != AlertKind.TEST:
        heading += f" ({quote(subject)})"
    link = address + path if address else f"In the dashboard: {path}"
    return Message(
        f"{source}: {heading}",
        "\n".join([*(quote(line) for line in lines if line), link]),
        clears,
        f"stoker-{alert.id}-{alert.opened_at.timestamp():.0f}",
    )
