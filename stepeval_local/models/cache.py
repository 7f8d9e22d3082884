"""Where converted models and saved prompt states are kept."""

import hashlib
import os
import re
from pathlib import Path

import platformdirs


def home() -> Path:
    chosen = os.environ.get("STEPEVAL_HOME")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("stepeval-local")


def prompt_states() -> Path:
    return home() / "prompt-states"


def model_folder(name: str, *identity: object) -> Path:
    return home() / "models" / f"{_file_stem(name)}-{short_digest(identity)}"


def file_name(name: str, quant: str) -> str:
    return f"{_file_stem(name)}-{quant.upper()}.gguf"


def _file_stem(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name.rsplit("/", 1)[-1]).lstrip(".")


def short_digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
