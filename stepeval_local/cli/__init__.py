"""The command line: parsing and printing only. Commands import what they need when they run."""

import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

import click

from stepeval_local import __version__
from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.terminal import log, printable
from stepeval_local.cli.judge import judge
from stepeval_local.cli.label import label
from stepeval_local.cli.machine import bundle, doctor
from stepeval_local.cli.models import convert, models
from stepeval_local.cli.options import Status
from stepeval_local.cli.scores import compare, report

_SECONDS_TO_TIDY_UP = 1.2


@click.group(
    commands=[judge, report, compare, label, convert, models, doctor, bundle],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def commands() -> None:
    """Judge procedures with StepEval on this machine."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    _set_up_output()
    signal.signal(signal.SIGINT, _interrupt)
    if sys.platform == "win32":
        _shield_patterns(sys.argv)
    try:
        status = commands.main(arguments, "stepeval-local", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except click.Abort:
        log.error("Interrupted.")
        status = Status.INTERRUPTED
    except StepEvalError as error:
        log.error("Error: %s", error)
        status = error.exit_status
    except (OSError, MemoryError) as error:
        log.error("Error: %s.", str(error) or "Out of memory")
        status = Status.COULD_NOT_RUN
    sys.exit(int(status or Status.DONE))


def _shield_patterns(arguments: list[str]) -> None:
    """Keep click from expanding an `--exclude` pattern, such as *.png, into files on Windows."""
    while "--exclude" in arguments[:-1]:
        at = arguments.index("--exclude")
        arguments[at : at + 2] = [f"--exclude={arguments[at + 1]}"]


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a progress bar swaps the stream to keep itself below the text.
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


def _set_up_output() -> None:
    # Redirected on Windows, a stream would be in a code page that lacks most characters.
    encoding = "utf-8" if sys.platform == "win32" else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace", line_buffering=True)
    log.handlers = [_Notices()]
    log.setLevel(logging.INFO)
    log.propagate = False


def _interrupt(*_: object) -> None:
    """Handle Ctrl-C, and force an exit if stopping is slow. Every file is safe against a kill."""
    deadline = threading.Timer(_SECONDS_TO_TIDY_UP, os._exit, [Status.INTERRUPTED])
    deadline.daemon = True
    deadline.start()
    raise KeyboardInterrupt
