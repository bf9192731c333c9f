"""Draws bar charts as one SVG image."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from benchmarks.harness.report import format_cell

_WIDTH, _LABELS, _LONGEST, _ROW = 760, 270, 405, 22
# The image draws its own background, so that its text is readable on a page of any colour.
_STYLE = """
svg { --paper: #fff; --ink: #1f2328; --ours: #0969da; --theirs: #8c959f }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --ours: #4493f8; --theirs: #6e7681 }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.strong { font-weight: 600 }
.paper { fill: var(--paper) } .ours { fill: var(--ours) } .theirs { fill: var(--theirs) }
"""


class Bar(NamedTuple):
    label: str
    value: float
    ours: bool


def svg(panels: Sequence[tuple[str, Sequence[Bar]]]) -> str:
    parts, y = [], 0
    for title, bars in panels:
        y += 34
        parts.append(f'<text class="strong" x="16" y="{y}">{escape(title)}</text>')
        y += 4
        longest = max(bar.value for bar in bars)
        for bar in bars:
            y += _ROW
            length = max(_LONGEST * bar.value / longest, 1)
            text = f'<text class="{"strong" if bar.ours else ""}" y="{y}"'
            parts += [
                f'{text} x="{_LABELS - 8}" text-anchor="end">{escape(bar.label)}</text>',
                f'<rect class="{"ours" if bar.ours else "theirs"}" x="{_LABELS}" y="{y - 12}" '
                f'width="{length:.1f}" height="15" rx="2"/>',
                f'{text} x="{_LABELS + length + 6:.1f}">{format_cell(bar.value)}</text>',
            ]
    height = y + 20
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" '
            f'width="{_WIDTH}" height="{height}" role="img">',
            "<title>Stoker beside other Python job queues</title>",
            f"<style>{_STYLE}</style>",
            f'<rect class="paper" width="{_WIDTH}" height="{height}" rx="8"/>',
            *parts,
            "</svg>\n",
        ]
    )
