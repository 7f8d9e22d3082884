"""Reads a checkpoint folder as untrusted data, and checks it before anything is written."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepeval_local._util.errors import CheckpointError
from stepeval_local.conversion import SHARD_INDEX, SMALL_FILES
from stepeval_local.conversion.architecture import Architecture
from stepeval_local.conversion.tokenizer import Tokenizer
from stepeval_local.conversion.weights import Weight, find_weights
from stepeval_local.protocol.chat import ChatTemplate
from stepeval_local.protocol.prompt import Prompt

_SINGLE_SHARD = "model.safetensors"
# transformers applies these even with do_sample=False. Each has the value that turns it off.
_UNIMPLEMENTED = {
    "num_beams": 1,
    "guidance_scale": 1,
    "encoder_repetition_penalty": 1,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "token_healing": False,
    "bad_words_ids": [],
    "suppress_tokens": [],
    "begin_suppress_tokens": [],
    "sequence_bias": [],
    "stop_strings": [],
    "forced_bos_token_id": None,
    "exponential_decay_length_penalty": None,
    "watermarking_config": None,
}


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint without its weights, so that a bad one is refused before the long download."""

    folder: Path
    name: str
    revision: str | None
    architecture: Architecture
    tokenizer: Tokenizer
    chat_template: str
    special_tokens: dict[str, str]
    begin_token: int
    end_tokens: list[int]
    repetition_penalty: float
    shards: list[str]

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in (*self.shards, *SMALL_FILES)]

    def weights(self) -> list[Weight]:
        with _refusing(self.name):
            return find_weights((self.folder / shard for shard in self.shards), self.architecture)

    def prompt(self) -> Prompt | None:
        path = self.folder / "prompt.md"
        try:
            return Prompt(path.read_text(encoding="utf-8")) if path.exists() else None
        except ValueError as error:
            raise CheckpointError(f"Cannot use the prompt.md of {self.name}: {error}.") from error


def open_checkpoint(folder: Path, name: str, revision: str | None = None) -> Checkpoint:
    with _refusing(name):
        _refuse_adapter(folder)
        config = _read_json(folder / "config.json")
        architecture = Architecture.from_config(config)
        settings = _read_json(folder / "tokenizer_config.json", optional=True)
        tokenizer = Tokenizer.from_json(
            _read_json(folder / "tokenizer.json"), settings, architecture.vocabulary
        )
        special_tokens = _special_tokens(folder, settings)
        chat_template = _chat_template(folder, settings)
        ChatTemplate(chat_template, special_tokens)
        generation = _read_json(folder / "generation_config.json", optional=True)
        ends = _token_ids("eos", tokenizer, special_tokens, generation, config)
        if not ends:
            raise CheckpointError("it names no end token (eos_token_id)")
        begins = _token_ids("bos", tokenizer, special_tokens, generation, config)
        return Checkpoint(
            folder=folder,
            name=name,
            revision=revision,
            architecture=architecture,
            tokenizer=tokenizer,
            chat_template=chat_template,
            special_tokens=special_tokens,
            begin_token=(begins or ends)[0],
            end_tokens=ends,
            repetition_penalty=repetition_penalty(generation or config),
            shards=shards_in(folder),
        )


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except (CheckpointError, ValueError) as error:
        raise CheckpointError(f"Cannot convert {name}: {error}.") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise CheckpointError(
            f"Cannot convert {name}: its JSON files are not laid out as transformers writes them "
            f"({error!r})."
        ) from error


def _refuse_adapter(folder: Path) -> None:
    if not (folder / "adapter_config.json").exists():
        return
    merge = "merge it into its base model (merge_and_unload in peft) and convert the result"
    if (folder / "config.json").exists():
        raise CheckpointError(
            "it has an adapter_config.json beside a whole model. If the weights already include "
            f"that LoRA adapter, remove the file. If not, {merge}"
        )
    raise CheckpointError(f"it is only a LoRA adapter, so {merge}")


def _read_json(path: Path, optional: bool = False) -> dict[str, Any]:
    if not path.is_file():
        if optional:
            return {}
        raise CheckpointError(f"{path.name} is missing")
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"{path.name} is not valid JSON ({error})") from error


def _special_tokens(folder: Path, settings: dict[str, Any]) -> dict[str, str]:
    """Return the tokens that a chat template may name, such as `eos_token`."""
    named = _read_json(folder / "special_tokens_map.json", optional=True) | settings
    tokens = {key: named.get(key) for key in ("bos_token", "eos_token", "pad_token", "unk_token")}
    return {
        key: token if isinstance(token, str) else token["content"]
        for key, token in tokens.items()
        if token
    }


def _chat_template(folder: Path, settings: dict[str, Any]) -> str:
    # The file wins over tokenizer_config.json, as it does in transformers.
    if (path := folder / "chat_template.jinja").exists():
        return path.read_text(encoding="utf-8")
    template = settings.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    if not isinstance(template, str):
        raise CheckpointError("it has no chat template (chat_template.jinja)")
    return template


def _token_ids(
    role: str, tokenizer: Tokenizer, special_tokens: dict[str, str], *configs: dict[str, Any]
) -> list[int]:
    """Return the "bos" or "eos" ids: the tokenizer's, then those of the first config with any."""
    text = special_tokens.get(f"{role}_token")
    ids = [tokenizer.tokens.index(text)] if text in tokenizer.tokens and text else []
    key = f"{role}_token_id"
    named: Any = next((config[key] for config in configs if config.get(key) is not None), [])
    ids += named if isinstance(named, list) else [named]
    if not all(isinstance(token, int) and 0 <= token < len(tokenizer.tokens) for token in ids):
        raise CheckpointError(f"its {key} ({named}) is outside the vocabulary")
    return list(dict.fromkeys(ids))


def shards_in(folder: Path) -> list[str]:
    if (folder / _SINGLE_SHARD).exists() or not (folder / SHARD_INDEX).exists():
        if not (folder / _SINGLE_SHARD).exists() and any(folder.glob("pytorch_model*.bin")):
            raise CheckpointError(
                "its weights are pickles, which can run code and are never opened. "
                "Save it again as safetensors"
            )
        return [_SINGLE_SHARD]
    shards = sorted(set(_read_json(folder / SHARD_INDEX)["weight_map"].values()))
    for shard in shards:
        if set(shard) & set("/\\:") or not shard.endswith(".safetensors"):
            raise CheckpointError(f"its index names {shard}, which is not a shard in its folder")
    return shards


def repetition_penalty(settings: Mapping[str, Any]) -> float:
    """Return the repetition penalty. Refuse any other setting that would change the answers."""
    for name, off in _UNIMPLEMENTED.items():
        if settings.get(name) not in (None, off):
            raise CheckpointError(
                f"its generation settings have {name} = {settings[name]}, which would change "
                "the answers and is not implemented"
            )
    penalty = settings.get("repetition_penalty", 1)
    if penalty is not None and not (isinstance(penalty, int | float) and 0 < penalty < math.inf):
        raise CheckpointError(f"its repetition_penalty, {penalty!r}, is not a positive number")
    return float(penalty or 1)
