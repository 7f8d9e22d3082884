import json

import click

from stepeval_local._util.terminal import printable
from stepeval_local._util.units import size_text
from stepeval_local.cli.options import json_option


@click.group(invoke_without_command=True)
@json_option()
def models(as_json: bool) -> None:
    """List the converted models and their downloads."""
    if click.get_current_context().invoked_subcommand:
        return
    from stepeval_local.models.inventory import stored_models

    found = stored_models()
    if as_json:
        listed = [{"name": model.name, "files": [*map(vars, model.files)]} for model in found]
        print(json.dumps({"models": listed}, default=str))
        return
    for model in found:
        files = (f"  {f.kind:9}{size_text(f.bytes):>9}  {f.path}" for f in model.files)
        print(printable("\n".join([model.name, *files])))
    total = sum(file.bytes for model in found for file in model.files)
    print(f"{size_text(total)} in all." if found else "No model has been converted yet.")


@models.command()
@click.argument("name")
@click.option("--download-only", is_flag=True, help="Keep the converted files, which can judge.")
def remove(name: str, download_only: bool) -> None:
    """Free a model's converted files and its download."""
    from stepeval_local.models.inventory import remove_model

    print(f"Freed {size_text(remove_model(name, download_only))}.")
