"""A table as Markdown."""

import re
from collections.abc import Sequence

Cell = Sequence[str]  # Its paragraphs, and any tables inside it.


def table_blocks(rows: Sequence[Sequence[Cell]]) -> list[str]:
    columns = max(map(len, rows), default=0)
    if columns <= 1:  # It is only a frame around its paragraphs.
        return [block for row in rows for cell in row for block in cell]
    lines = [[_cell_text(cell) for cell in row] for row in rows]
    if re.match(r"1\b", "".join(lines[0][:1])):  # It has no header.
        lines.insert(0, [])
    lines[0] += [""] * (columns - len(lines[0]))
    lines.insert(1, ["---"] * columns)
    return ["\n".join(f"| {' | '.join(line)} |" for line in lines)]


def _cell_text(cell: Cell) -> str:
    lines = (line.strip() for block in cell for line in block.split("\n"))
    return "<br>".join(lines).replace("|", r"\|")
