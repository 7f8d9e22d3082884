import json

import click

from stepeval_local.cli.options import json_option, judge_options
from stepeval_local.cli.status import Status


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
