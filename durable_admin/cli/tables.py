"""Tables that keep each row on one line. A narrow terminal gets fewer or shorter columns, and a pipe gets all."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.text import Text

from durable_admin.cli import terminal

_GAP = Text("  ")
Row = Sequence[Text | str] | Text  # a cell for each column, or a remark that runs across them


class Column(NamedTuple):
    header: str
    shortest: int | None = None  # how short it may be cut; None for what people copy, such as an id


def draw(columns: Sequence[Column], rows: Iterable[Row], *, spare: Sequence[Sequence[str]] = ()) -> None:
    """`spare` are choices of columns to leave out. The first with which the table fits is taken, or else the last."""
    out = terminal.console()
    lines = [[Text(column.header, "bold") for column in columns], *map(_as_text, rows)]
    cells = [line for line in lines if isinstance(line, list)]
    natural = {index: max(line[index].cell_len for line in cells) for index in range(len(columns))}
    least = {index: min(width, columns[index].shortest or width) for index, width in natural.items()}
    for left_out in spare or [()]:
        widths = {index: width for index, width in natural.items() if columns[index].header not in left_out}
        room = out.width - len(_GAP) * (len(widths) - 1)
        if sum(least[index] for index in widths) <= room:
            break
    while sum(widths.values()) > room and (longer := [index for index in widths if widths[index] > least[index]]):
        widths[max(longer, key=widths.__getitem__)] -= 1
    mark = "..." if out.options.ascii_only else "…"
    for line in lines:
        if isinstance(line, Text):
            shown = _fitted(line, min(line.cell_len, out.width), mark)
        else:
            shown = _GAP.join(_fitted(line[index], width, mark) for index, width in widths.items())
        shown.rstrip()
        out.print(shown, soft_wrap=True)


def _as_text(row: Row) -> list[Text] | Text:
    return row if isinstance(row, Text) else [cell if isinstance(cell, Text) else terminal.text(cell) for cell in row]


def _fitted(cell: Text, width: int, mark: str) -> Text:
    if cell.cell_len > width:
        cell.truncate(width - len(mark), overflow="crop")
        cell.append(mark)
    return cell.append(" " * (width - cell.cell_len))
