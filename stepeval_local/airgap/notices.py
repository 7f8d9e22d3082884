"""Collects the licences and notices that a bundle must include."""

from collections.abc import Mapping

from stepeval_local.airgap.wheels import Wheel
from stepeval_local.model_format.model_file import ModelFile

_LICENCE_FILE = r"(?i)[^/]+\.dist-info/(licenses/.*[^/]|(licen[cs]e|copying|notice)[^/]*)"


def licence_files(wheels: Mapping[str, Wheel], model: ModelFile) -> dict[str, bytes]:
    """Return the content of each licence file and of NOTICES.md, by its path in the bundle."""
    files, table = {}, []
    for name, wheel in sorted(wheels.items()):
        texts = [content for _, content in wheel.files(_LICENCE_FILE)]
        if texts:
            files[f"licenses/{name}.txt"] = b"\n\n".join(texts)
        table.append(f"| {name} | {wheel.distribution.version} | {_licence_name(wheel)} |")
    notices = [
        "# Notices\n",
        f"The model is a {model.quant} conversion of {model.name}, and stays under that model's "
        "own licence. Check its model card before you pass this folder on.\n",
        "llama-cpp-python includes llama.cpp and ggml, Copyright (c) 2023-2026 The ggml authors, "
        "under the same MIT terms as licenses/llama-cpp-python.txt.\n",
        "| Package | Version | Licence |\n|---|---|---|",
        *table,
    ]
    return files | {"NOTICES.md": "\n".join([*notices, ""]).encode()}


def _licence_name(wheel: Wheel) -> str:
    fields = wheel.distribution.metadata
    classified = (
        c.split(" :: ")[-1] for c in fields.get_all("Classifier", []) if "License ::" in c
    )
    names = [*fields.get_all("License-Expression", []), *classified, *fields.get_all("License", [])]
    return next((name.splitlines()[0][:80] for name in names if name), "see its file")
