"""The commands that check a machine and pack a bundle for another."""

import json
from pathlib import Path

import click

from stepeval_local._util import defaults
from stepeval_local.cli.options import Status, json_option, judge_options


@click.command()
@judge_options("model", "device")
@json_option()
def doctor(model: str | None, device: str, as_json: bool) -> Status:
    """Check that this machine can judge.

    With a model on disk, it also checks the file, runs its self-test and measures the speed,
    which takes a few minutes with an 8B model on a CPU. With a GPU, it times the CPU too.
    """
    from dataclasses import asdict

    from stepeval_local._util.terminal import printable
    from stepeval_local.doctor.checkup import run_checks

    checks = []
    for check in run_checks(model, device):
        checks.append(check)
        if not as_json:
            status = check.status.upper() if check.status == "failed" else check.status
            print(printable(f"{status:8}{check.name:11}{check.detail}"))
            if check.remedy:
                print(printable(f"{'':19}{check.remedy}"))
    is_well = all(check.status != "failed" for check in checks)
    if as_json:
        print(json.dumps({"ok": is_well, "checks": [*map(asdict, checks)]}))
    return Status.DONE if is_well else Status.COULD_NOT_RUN


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@judge_options("model")
@click.option(
    "--device",
    type=click.Choice(defaults.DEVICES),
    default="auto",
    help="Pack a build for this device. [default: metal for Apple silicon, otherwise cpu]",
)
@click.option(
    "--platform",
    metavar="TAG",
    help="Pack for another system, given by a wheel tag such as win_amd64.",
)
@click.option("--python", metavar="VERSION", help="Pack for another Python, such as 3.12.")
def bundle(
    folder: Path, model: str | None, device: str, platform: str | None, python: str | None
) -> None:
    """Pack a folder for a machine with no network and no compiler.

    If it is interrupted, run the same command again to resume.
    """
    from stepeval_local.airgap import install
    from stepeval_local.airgap.bundle import write_bundle
    from stepeval_local.airgap.target import Target

    target = Target.of(platform, python, device)
    write_bundle(folder, model, target)
    print(f"{folder} is ready for {target}. On that machine, run in it: python install.py")
    print(f"The SHA-256 of its {install.CHECKSUMS} is {install.sha256(folder / install.CHECKSUMS)}")
