"""Write each command's help into commands.md, below the page's own introduction."""

from pathlib import Path

import click

from stepeval_local.cli import commands

PAGE = Path(__file__).with_name("commands.md")
NOTICE = "<!-- update_commands.py writes all that follows. -->\n"


def sections(group: click.Group, parent: click.Context) -> list[str]:
    found = []
    for name, command in group.commands.items():
        context = click.Context(command, parent, name)
        title = context.command_path.partition(" ")[2]
        found.append(f"\n## {title}\n\n```text\n{command.get_help(context)}\n```\n")
        found += sections(command, context) if isinstance(command, click.Group) else []
    return found


def page() -> str:
    root = click.Context(
        commands, None, "stepeval-local", terminal_width=98, **commands.context_settings
    )
    introduction = PAGE.read_text("utf-8").partition(NOTICE)[0]
    return "".join([introduction, NOTICE, *sections(commands, root)])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
