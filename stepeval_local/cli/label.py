"""The `label` command, and its questions in the terminal."""

import re
import sys
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import click

import stepeval_local
from stepeval_local._util.errors import InputError
from stepeval_local._util.terminal import log, one_line
from stepeval_local._util.units import counted

if TYPE_CHECKING:
    from stepeval_local.analysis.labels.labelling import Answer

_KEYS: dict[str, "Answer"] = {
    "y": "pass",
    "p": "pass",
    "n": "fail",
    "f": "fail",
    "s": "skip",
    "b": "back",
    "q": "quit",
}


@click.command()
@click.argument("results", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="LABELS.csv",
    help="Save each label to this file as you give it. Run the same command again to resume.",
)
@click.option(
    "-n",
    type=click.IntRange(1),
    default=50,
    show_default=True,
    metavar="N",
    help="Sample this many cases, from all runs together.",
)
@click.option(
    "--seed", type=int, default=0, show_default=True, help="Use this seed for the sample."
)
def label(results: tuple[str, ...], output: str, **options: Any) -> None:
    """Label a random sample of cases, for `report --labels`.

    RESULTS are files that `judge -o` wrote, or their folder. The verdict and the generator are
    hidden. To use a spreadsheet instead, press q and fill in the file's `label` column with pass
    or fail.
    """
    done = stepeval_local.label(*results, output=output, ask=partial(_ask, _keys(), []), **options)
    log.info("\n%s has labels for %d of %s.", output, done.labelled, counted(done.cases, "case"))


def _ask(
    keys: Iterator[str],
    cases_shown: list[int],
    case: "stepeval_local.Case",
    number: int,
    cases: int,
) -> "Answer":
    from stepeval_local.render.terminal import case_in_full

    if cases_shown:  # Do not clear the screen for the first case, so that notices stay in view.
        click.clear()
    cases_shown.append(number)
    print(f"Case {number} of {cases}\n\n{case_in_full(case)}\n")
    print("Would the candidate reach the goal, with no critical failure?")
    print("[y] yes   [n] no   [s] skip   [b] back   [q] quit", flush=True)
    return next((_KEYS[key] for key in map(str.lower, keys) if key in _KEYS), "quit")


def _keys() -> Iterator[str]:
    while sys.stdin.isatty():
        yield click.getchar()
    for line in sys.stdin:
        for word in re.findall(r"[^\s,;]+", line.lower()):
            yield from _keys_in(word)


def _keys_in(word: str) -> str:
    """Return the keys that a piped word stands for. The n in "N/A" or "unsure" is not a no."""
    from stepeval_local.analysis.labels.words import is_no_label

    if word in ("yes", "no", *_KEYS.values()):
        return word[0]
    if set(word) <= _KEYS.keys():
        return word
    if is_no_label(word):
        return "s"
    raise InputError(
        f'"{one_line(word)}" is not an answer. Write yes, no, skip, back or quit. '
        "The earlier labels are saved."
    )
