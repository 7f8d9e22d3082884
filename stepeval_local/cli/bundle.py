from pathlib import Path

import click

from stepeval_local._util import defaults
from stepeval_local.cli.options import judge_options


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@judge_options("model")
@click.option(
    "--device",
    type=click.Choice(defaults.DEVICES),
    default="auto",
    help="The build to pack. [default: metal for Apple silicon, otherwise cpu]",
)
@click.option("--platform", metavar="TAG", help="Another system's wheel tag, such as win_amd64.")
@click.option("--python", metavar="VERSION", help="Another Python, such as 3.12.")
def bundle(
    folder: Path, model: str | None, device: str, platform: str | None, python: str | None
) -> None:
    """Pack a folder for a machine with no network and no compiler.

    After an interruption, the same command goes on where it stopped.
    """
    from stepeval_local.airgap import install
    from stepeval_local.airgap.bundle import write_bundle
    from stepeval_local.airgap.target import Target

    target = Target.of(platform, python, device)
    write_bundle(folder, model, target)
    print(f"{folder} is ready for {target}. There, run: python install.py")
    print(f"The SHA-256 of its {install.CHECKSUMS} is {install.sha256(folder / install.CHECKSUMS)}")
