"""Checkpoints for tests: changed copies of the tiny one, and random ones of any shape."""

import json
import shutil
from pathlib import Path

import numpy as np
from support import TINY

from stepeval_local.conversion.architecture import Architecture


def copy_tiny(folder="checkpoint"):
    return Path(shutil.copytree(TINY, folder))


def edit_json(path, change):
    content = json.loads(path.read_bytes())
    if callable(change):
        change(content)
    else:
        content |= change
    path.write_text(json.dumps(content), encoding="utf-8")


def random_checkpoint(folder, dtype="BF16", edit=None, **config):
    """One shard. Its values are exact in all three float types. Returns the folder and tensors."""
    folder = copy_tiny(folder)
    for path in folder.glob("model*"):
        path.unlink()
    edit_json(folder / "config.json", config)
    architecture = Architecture.from_config(json.loads((folder / "config.json").read_bytes()))
    random = np.random.default_rng(1)
    tensors = {
        spec.source_name: random.integers(-128, 128, spec.shape).astype(np.float32) / 1024
        for spec in architecture.tensors()
    }
    if edit:
        edit(tensors)
    header, data = {}, bytearray()
    for name, values in tensors.items():
        stored = {"BF16": (values.view("<u4") >> 16).astype("<u2"), "F16": values.astype("<f2")}
        start = len(data)
        data += stored.get(dtype, values).tobytes()
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [start, len(data)]}
    encoded = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)
    return folder, tensors
