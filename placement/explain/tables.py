"""Aligned tables, as plain text or dressed for a terminal."""

import itertools
from typing import Iterator, Sequence, Tuple, Union

import attr

_BAR_WIDTH = 10
_COLOURS = {"good": "32", "bad": "31", "busy": "33", "title": "1", "faint": "2"}


@attr.frozen
class Style:
    colour: bool = False
    bars: bool = False

    def paint(self, text: str, tone: str) -> str:
        return f"\x1b[{_COLOURS[tone]}m{text}\x1b[0m" if self.colour and tone and text.strip() else text


PLAIN = Style()


@attr.frozen
class Cell:
    text: str
    tone: str = ""
    right: bool = False


@attr.frozen
class Bar:
    """Shown only on a terminal. `used` is from 0 to 1."""

    used: float


Row = Sequence[Union[str, Cell, Bar]]


@attr.frozen
class Section:
    """A title over tables, each of which is aligned by itself."""

    title: str
    tables: Tuple[Sequence[Row], ...] = ()

    def lines(self, style: Style) -> Iterator[str]:
        yield style.paint(self.title, "title" if self.tables else "")
        yield from ("  " + line for table in self.tables for line in aligned(table, style))


def number(value: Union[int, str], tone: str = "") -> Cell:
    return Cell(value if isinstance(value, str) else f"{value:,}", tone, right=True)


def _cell(item: Union[str, Cell, Bar], style: Style) -> Cell:
    if not isinstance(item, Bar):
        return Cell(item) if isinstance(item, str) else item
    full = round(item.used * _BAR_WIDTH)
    return Cell(f"[{'#' * full}{'.' * (_BAR_WIDTH - full)}]" if style.bars else "", "busy" if full else "faint")


def aligned(rows: Sequence[Row], style: Style = PLAIN) -> Iterator[str]:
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
