"""Translates a checkpoint's tokenizer into the form that llama.cpp needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from gguf import TokenType

from stepeval_local._util.errors import CheckpointError

_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_LLAMA_WORDS = _QWEN_WORDS.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
# llama.cpp's name for each way of splitting words, by the settings that decide it.
_PRE_TOKENIZERS: dict[str, list[dict[str, object]]] = {
    "qwen2": [
        {"type": "Split", "pattern": {"Regex": _QWEN_WORDS}, "behavior": "Isolated"},
        {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
    ],
    "llama-bpe": [
        {"type": "Split", "pattern": {"Regex": _LLAMA_WORDS}, "behavior": "Isolated"},
        {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
    ],
    "smollm": [
        {"type": "Digits", "individual_digits": True},
        {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
    ],
}


@dataclass(frozen=True)
class Tokenizer:
    tokens: list[str]
    types: list[TokenType]
    merges: list[str]
    pre_tokenizer: str
    normalize_nfc: bool

    @classmethod
    def from_json(cls, tokenizer: Mapping[str, Any], config: Mapping[str, Any], rows: int) -> Self:
        """Read `tokenizer.json` and `tokenizer_config.json`, for a model with `rows` embeddings."""
        model = tokenizer["model"]
        pre_tokenizer = _pre_tokenizer(tokenizer)
        if not model["merges"]:
            raise CheckpointError("its tokenizer.json has no merges, so it is incomplete")
        entries = {index: (text, TokenType.NORMAL) for text, index in model["vocab"].items()}
        added = {token["id"]: token for token in tokenizer.get("added_tokens", [])}
        added |= {int(key): token for key, token in config.get("added_tokens_decoder", {}).items()}
        for index, token in added.items():
            if any(token.get(flag) for flag in ("lstrip", "rstrip", "single_word")):
                raise CheckpointError(
                    f"its token {token['content']} sets lstrip, rstrip or single_word, "
                    "which is not implemented"
                )
            kind = TokenType.CONTROL if token.get("special") else TokenType.USER_DEFINED
            entries[index] = (token["content"], kind)
        if max(entries) >= rows:
            raise CheckpointError(
                f"its tokenizer has {max(entries) + 1:,} tokens, but the model has only "
                f"{rows:,} embedding rows. The two come from different models"
            )
        table = [entries.get(index) or (f"[PAD{index}]", TokenType.UNUSED) for index in range(rows)]
        if len({text for text, _ in table}) < rows:
            raise CheckpointError("its tokenizer gives two ids to one token")
        return cls(
            tokens=[text for text, _ in table],
            types=[kind for _, kind in table],
            merges=[pair if isinstance(pair, str) else " ".join(pair) for pair in model["merges"]],
            pre_tokenizer=pre_tokenizer,
            normalize_nfc=_normalizes_nfc(tokenizer),
        )


def _pre_tokenizer(tokenizer: Mapping[str, Any]) -> str:
    model = tokenizer["model"]
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    if model.get("type") == "BPE" and not model.get("byte_fallback"):
        for name, known in _PRE_TOKENIZERS.items():
            splits_alike = len(steps) == len(known) and all(map(_has_settings, steps, known))
            # llama.cpp takes this setting from the name.
            if splits_alike and bool(model.get("ignore_merges")) == (name == "llama-bpe"):
                return name
    raise CheckpointError(
        "its pre-tokenizer splits text in an unknown way; "
        "only Qwen's, Llama 3's and SmolLM's are implemented"
    )


def _has_settings(step: Mapping[str, object], settings: Mapping[str, object]) -> bool:
    return not step.get("invert") and all(step.get(key) == settings[key] for key in settings)


def _normalizes_nfc(tokenizer: Mapping[str, Any]) -> bool:
    normalizer = tokenizer.get("normalizer")
    if normalizer and normalizer["type"] != "NFC":
        raise CheckpointError(f"its tokenizer's {normalizer['type']} normalizer is not implemented")
    return bool(normalizer)
