"""Text and tables in Markdown, LaTeX and CSV. Whatever a cell holds, it stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from stepeval_local._util.terminal import printable

Table = Sequence[Sequence[str]]

MOST_LISTED = 20  # In a list for a person. --json has them all.

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, [ and * would belong to the line break before it.
    "*": "{*}",
}


def markdown_table(table: Table, text_columns: int = 1) -> str:
    """The columns after the first `text_columns` are aligned to the right."""
    rows = [[markdown(cell) for cell in row] for row in table]
    widths = [max(3, *map(cell_len, column)) for column in zip(*rows, strict=True)]
    rules = ["-" * (width - 1) + "-:"[at >= text_columns] for at, width in enumerate(widths)]
    rows.insert(1, rules)

    def padded(at: int, cell: str) -> str:
        gap = " " * (widths[at] - cell_len(cell))
        return cell + gap if at < text_columns else gap + cell

    def line(row: Sequence[str]) -> str:
        return f"| {' | '.join(padded(at, cell) for at, cell in enumerate(row))} |"

    return "\n".join(map(line, rows))


def latex_table(table: Table) -> str:
    header, *rows = (" & ".join(map(latex, row)) + r" \\" for row in table)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"])


def _flat(text: str) -> str:
    return printable(" ".join(text.split()))


def markdown(text: str) -> str:
    # An underscore between two letters is plain text, and is left readable.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _flat(text))


def latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _flat(text))


def csv_table(table: Iterable[Sequence[object]]) -> str:
    """Pass any text of a user's through `spreadsheet_cell` first."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(table)
    return text.getvalue().rstrip("\n")
