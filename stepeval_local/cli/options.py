"""What several commands share: options, help in groups, and exit statuses."""

import math
from collections.abc import Callable, Sequence
from dataclasses import Field, fields
from enum import IntEnum
from typing import TYPE_CHECKING, Any, TypeVar

import click

from stepeval_local._util.terminal import log
from stepeval_local.judge.options import JudgeOptions

Function = TypeVar("Function", bound=Callable[..., Any])
if TYPE_CHECKING:
    from stepeval_local.runs.summary import Summary


class Number(click.FloatRange):
    """A range that refuses NaN. click's own accepts it, and any VPR would pass that threshold."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return self.fail("it is not a number.", param, ctx) if math.isnan(number) else number


class GroupedOption(click.Option):
    def __init__(self, *names: Any, group: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.group = group


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "group", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=32)


def option(*names: str, group: str = "Options", **settings: Any) -> Callable[[Function], Function]:
    return click.option(*names, cls=GroupedOption, group=group, **settings)


def judge_options(*names: str) -> Callable[[Function], Function]:
    """Add the named `JudgeOptions` to a command. With no names, add all, in their help groups."""

    def decorate(command: Function) -> Function:
        for each in reversed(fields(JudgeOptions)):
            if each.name in names or not names:
                command = _judge_option(each, grouped=not names)(command)
        return command

    return decorate


def _judge_option(field: Field[Any], grouped: bool) -> Callable[[Function], Function]:
    name = field.name.replace("_", "-")
    about = dict(field.metadata) | ({} if grouped else {"group": "Options"})
    if field.default is True:
        return option(f"--no-{name}", field.name, flag_value=False, default=True, **about)
    choices, most = about.pop("choices", None), about.pop("most", "")
    kind = click.Choice(choices, case_sensitive=False) if choices else type(most)
    return option(f"--{name}", type=kind, default=field.default, show_default=True, **about)


def fail_under_option(group: str = "Options") -> Callable[[Function], Function]:
    return option(
        "--fail-under",
        group=group,
        type=Number(0, 1),
        metavar="VPR",
        help="Exit with status 4 if the valid-plan rate is below this. "
        "Errors and missing rows count as failures.",
    )


def json_option(help: str = "Print one JSON object.") -> Callable[[Function], Function]:
    return option("--json", "as_json", is_flag=True, help=help)


class Status(IntEnum):
    DONE = 0
    COULD_NOT_RUN = 1
    INCOMPLETE = 3
    BELOW_THRESHOLD = 4
    INTERRUPTED = 130


def status_of(runs: Sequence["Summary"], fail_under: float | None = None) -> Status:
    """Return the exit status. Each run must reach `fail_under` by itself."""
    from stepeval_local.render.summary import why_below

    for run in runs:
        if fail_under is not None and not run.reaches(fail_under):
            log.error(why_below(run, fail_under))
            return Status.BELOW_THRESHOLD
    return Status.DONE if all(run.is_complete for run in runs) else Status.INCOMPLETE
