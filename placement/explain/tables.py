"""Aligned tables, as plain text or dressed for a terminal."""

import itertools
from typing import Iterator, Sequence, Tuple, Union

import attr

_BAR_WIDTH = 10
_COLOURS = {"good": "32", "bad": "31", "busy": "33", "title": "1", "faint": "2"}


@attr.frozen
class Style:
    """Whether output has colours and bars. Without either it is plain text, fit for a message or a file."""

    colour: bool = False
    bars: bool = False

    def paint(self, text: str, tone: str) -> str:
        """Return the text in the colour of a tone such as "good" or "bad", if this style has colours."""
        return f"\x1b[{_COLOURS[tone]}m{text}\x1b[0m" if self.colour and tone and text.strip() else text


PLAIN = Style()


@attr.frozen
class Cell:
    """One cell of a table: its text, the tone that colours it, and whether it is aligned to the right."""

    text: str
    tone: str = ""
    right: bool = False


@attr.frozen
class Bar:
    """A cell that shows how much of something is `used`, from 0 to 1. It is drawn only on a terminal."""

    used: float


Row = Sequence[Union[str, Cell, Bar]]


@attr.frozen
class Section:
    """A title over tables, each of which is aligned by itself."""

    title: str
    tables: Tuple[Sequence[Row], ...] = ()

    def lines(self, style: Style) -> Iterator[str]:
        """Give the title, and then the rows of each table, indented."""
        yield style.paint(self.title, "title" if self.tables else "")
        yield from ("  " + line for table in self.tables for line in aligned(table, style))


def number(value: Union[int, str], tone: str = "") -> Cell:
    """Make a cell that is aligned to the right. A whole number gets commas between its thousands."""
    return Cell(value if isinstance(value, str) else f"{value:,}", tone, right=True)


def _cell(item: Union[str, Cell, Bar], style: Style) -> Cell:
    if not isinstance(item, Bar):
        return Cell(item) if isinstance(item, str) else item
    full = round(item.used * _BAR_WIDTH)
    return Cell(f"[{'#' * full}{'.' * (_BAR_WIDTH - full)}]" if style.bars else "", "busy" if full else "faint")


def aligned(rows: Sequence[Row], style: Style = PLAIN) -> Iterator[str]:
    """Give the rows as lines of text in which the columns line up.

    >>> print(*aligned([["all vnodes", number(1200)], ["bigmem", number(8)]]), sep="\\n")
    all vnodes  1,200
    bigmem          8
    """
    cells = [[_cell(item, style) for item in row] for row in rows]
    widths = [max(len(cell.text) for cell in column) for column in itertools.zip_longest(*cells, fillvalue=Cell(""))]
    for row in cells:
        padded = (
            style.paint(cell.text.rjust(width), cell.tone)
            if cell.right
            else style.paint(cell.text, cell.tone) + " " * (width - len(cell.text))
            for cell, width in zip(row, widths)
            if width
        )
        yield "  ".join(padded).rstrip()
