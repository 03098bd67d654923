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
"""The colour for each tone of a headline, each severity and each state of a device."""
_WIDEST_COLUMN = 40
"""A column is padded to this width at most, so that one long name does not widen every row."""
_SCREEN_LINES = 24


def text(content: str, style: str = "") -> Text:
    """Styled text in which neither Rich's markup nor control characters take effect."""
    return Text.assemble((printable(content), style))


def aligned(rows: Sequence[Sequence[Text]]) -> Iterator[Text]:
    """A line for each row, with the cells padded into columns. Rows must have equally many."""
    columns = zip(*rows, strict=True)
    widths = [min(max(cell.cell_len for cell in column), _WIDEST_COLUMN) for column in columns]
    for *cells, last in rows:
        for cell, width in zip(cells, widths, strict=False):
            cell.pad_right(max(width - cell.cell_len, 0))
        yield Text("  ").join([*cells, last])


def with_headline_in_view(lines: list[Text]) -> list[Text]:
    """The lines, with the first added again at the end if the top would scroll off the screen."""
    return lines if len(lines) < _SCREEN_LINES else [*lines, Text(), lines[0]]
