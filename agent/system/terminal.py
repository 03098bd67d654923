"""Coloured text and columns for a terminal. A line is never wrapped or cut."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from agent.model.text import printable

STYLES = {
    **dict.fromkeys(("good", "ok"), "green"),
    **dict.fromkeys(("waiting", "calibrating"), "blue"),
    **dict.fromkeys(("bad", "incident", "critical"), "red"),
    **dict.fromkeys(("warning", "muted", "unheard", "incomplete"), "yellow"),
}
"""For the tones, the severities and the states of devices."""
_WIDEST_COLUMN = 40
"""One long name must not push every other row off the screen."""
_SCREEN_LINES = 24


def text(content: str, style: str = "") -> Text:
    """It stays text: neither markup nor control characters take effect."""
    return Text.assemble((printable(content), style))


def aligned(rows: Sequence[Sequence[Text]]) -> Iterator[Text]:
    """Rows of equally many cells, as columns."""
    columns = zip(*rows, strict=True)
    widths = [min(max(cell.cell_len for cell in column), _WIDEST_COLUMN) for column in columns]
    for *cells, last in rows:
        for cell, width in zip(cells, widths, strict=False):
            cell.pad_right(max(width - cell.cell_len, 0))
        yield Text("  ").join([*cells, last])


def with_headline_in_view(lines: list[Text]) -> list[Text]:
    """Repeats the first line at the end of a list that is so long that its top scrolls away."""
    return lines if len(lines) < _SCREEN_LINES else [*lines, Text(), lines[0]]
