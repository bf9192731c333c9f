"""The text of alert messages."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from stoker.values.alerts import Alert, AlertEvent, AlertKind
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
    #: Whether it clears an alert whose trouble is not over.
    unfixed: bool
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
    alike = list(takewhile(lambda event: _heading(event) == _heading(events[0]), events))
    return alike if len(alike) > _LISTED else alike[:1]


def compose(
    events: Sequence[AlertEvent], environment: str, address: str, quote: Callable[[str], str]
) -> Message:
    """`quote` is applied to every part that may hold a user's text."""
    first, alert = events[0], events[0].alert
    if len(events) > 1:
        subject, path = f"{len(events):,} alerts", "/alerts"
        worst = sorted((event.alert for event in events), key=lambda each: (-each.jobs, each.id))
        lines = [f"{each.sentence[:200]} {_ending(first, each)}" for each in worst[:_LISTED]]
        alert = worst[0]
        lines.append(f"And {len(events) - _LISTED:,} more.")
    else:
        subject, path = alert.subject, alert.path
        lines = [alert.sentence, alert.remedy]
        if first.clears:
            lasted = humanise(first.at - alert.opened_at.timestamp())
            lines = [_ending(first, alert), f"The alert was open for {lasted}: {alert.sentence}"]
    source = f"Stoker {quote(environment)}" if environment else "Stoker"
    heading = _heading(first)
    if subject and alert.kind != AlertKind.TEST:
        heading += f" ({quote(subject)})"
    link = address + path if address else f"In the dashboard: {path}"
    return Message(
        f"{source}: {heading}",
        "\n".join([*(quote(line) for line in lines if line), link]),
        first.clears,
        first.clears and alert.ended_unfixed,
        f"stoker-{alert.id}-{alert.opened_at.timestamp():.0f}",
    )


def _heading(event: AlertEvent) -> str:
    label = event.alert.kind.label
    if not event.clears:
        return label
    return f"Closed, not fixed: {label}" if event.alert.ended_unfixed else f"Cleared: {label}"


def _ending(event: AlertEvent, alert: Alert) -> str:
    """An opening may be sent after its alert has cleared, but tells only of the start."""
    return alert.ending.sentence if event.clears and alert.ending else ""
