"""Reads a GGUF file's metadata without loading its weights."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from stepeval_local import __version__
from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.files import sha256_of
from stepeval_local.model_format import stamp
from stepeval_local.model_format.shape import SizedShape
from stepeval_local.native.header import Header
from stepeval_local.native.library import llama
from stepeval_local.protocol.chat import ChatTemplate
from stepeval_local.protocol.encoding import TokenRules
from stepeval_local.protocol.prompt import Prompt, no_prompt_error
from stepeval_local.records.result import JudgeInfo, quant_in_words

_FAMILIES = ("qwen3", "llama", "smollm3")
_TOKENS = "tokenizer.ggml.tokens"
_CONTROL, _USER_DEFINED = 3, 4


@dataclass(frozen=True)
class ModelFile:
    path: Path
    name: str
    revision: str | None
    quant: str
    calibrated: bool
    fingerprint: str
    tensor_digest: str | None
    data_offset: int
    prompt: Prompt | None
    chat: ChatTemplate
    token_rules: TokenRules
    end_tokens: frozenset[int]
    repetition_penalty: float
    shape: SizedShape

    @property
    def required_prompt(self) -> Prompt:
        if not self.prompt:
            raise no_prompt_error(self.name)
        return self.prompt

    @property
    def kind(self) -> str:
        return quant_in_words(self.quant, self.calibrated)

    def is_intact(self) -> bool:
        """Check the tensors against their checksum. A file that has none counts as intact."""
        if not self.tensor_digest:
            return True
        return self.tensor_digest == sha256_of(self.path, self.data_offset)

    def judge_info(self, max_tokens: int, device: str) -> JudgeInfo:
        return JudgeInfo(
            model=self.name,
            revision=self.revision,
            quant=self.quant,
            calibrated=self.calibrated,
            fingerprint=self.fingerprint,
            prompt_sha256=self.required_prompt.sha256,
            max_tokens=max_tokens,
            device=device,
            version=__version__,
        )


def read_model_file(path: Path) -> ModelFile:
    try:
        header = Header(path)
    except ValueError as error:
        raise StepEvalError(
            f"{path} is not a GGUF file, or it is damaged ({error}). Convert or copy it again."
        ) from error
    try:
        with closing(header):
            return _describe(path, header)
    except ValueError as error:
        raise StepEvalError(f"Cannot judge with {path}: {error}.") from error


def _describe(path: Path, header: Header) -> ModelFile:
    """Read the header. Where another converter wrote no `stepeval` keys, use llama.cpp's own."""
    if (header.integer(stamp.FORMAT_KEY) or 0) > stamp.FORMAT:
        raise ValueError("a newer stepeval-local wrote it. Upgrade, or convert again")
    # llama.cpp's quantizer keeps our keys, though they then describe other tensors.
    file_type = header.integer("general.file_type")
    sealed = (
        header.text(stamp.HEADER_DIGEST) if header.integer(stamp.FILE_TYPE) == file_type else None
    )
    if sealed and sealed != stamp.header_digest(path, header.data_offset):
        raise ValueError("its header has changed since it was converted. Convert or copy it again")
    shape = _shape(path, header)
    template = header.text("tokenizer.chat_template")
    if not template:
        raise ValueError("it has no chat template")
    named = {role: header.integer(f"tokenizer.ggml.{role}_token_id") for role in ("bos", "eos")}
    special_tokens = json.loads(header.text(stamp.SPECIAL_TOKENS) or "{}") or {
        f"{role}_token": header.text_at(_TOKENS, token)
        for role, token in named.items()
        if token is not None
    }
    end_tokens = header.integers(stamp.END_TOKENS) or [
        _required(header, "tokenizer.ggml.eos_token_id")
    ]
    prompt = header.text(stamp.PROMPT)
    return ModelFile(
        path=path,
        name=header.text("general.name") or path.stem,
        revision=header.text(stamp.REVISION),
        quant=_quant_name(file_type),
        calibrated=bool(sealed and header.integer(stamp.CALIBRATED)),
        fingerprint=(sealed and header.text(stamp.FINGERPRINT)) or sha256_of(path),
        tensor_digest=header.text(stamp.TENSOR_DIGEST) if sealed else None,
        data_offset=header.data_offset,
        prompt=Prompt(prompt) if prompt else None,
        chat=ChatTemplate(template, special_tokens),
        token_rules=_token_rules(header),
        end_tokens=frozenset(end_tokens),
        repetition_penalty=float(header.text(stamp.REPETITION_PENALTY) or 1),
        shape=shape,
    )


def _shape(path: Path, header: Header) -> SizedShape:
    family = header.text("general.architecture")
    if family not in _FAMILIES:
        raise ValueError(f"it holds a {family} model, and only Qwen3, Llama and SmolLM3 can judge")
    if header.text("tokenizer.ggml.model") != "gpt2":
        raise ValueError("its tokenizer is not a byte-level BPE, as Qwen3's is")
    tensors = header.tensors()
    if "token_embd.weight" not in tensors:
        raise ValueError("it holds no model weights")
    if max(tensor.offset + tensor.size for tensor in tensors.values()) > path.stat().st_size:
        raise ValueError("the file is cut short. Convert or copy it again")
    width = _required(header, f"{family}.embedding_length")
    heads = _required(header, f"{family}.attention.head_count")
    layers = _required(header, f"{family}.block_count")
    return SizedShape(
        layers=layers,
        width=width,
        feed_forward=_required(header, f"{family}.feed_forward_length"),
        heads=heads,
        kv_heads=header.integer(f"{family}.attention.head_count_kv") or heads,
        head_size=header.integer(f"{family}.attention.key_length") or width // heads,
        vocabulary=len(header.integers("tokenizer.ggml.token_type")),
        context=_required(header, f"{family}.context_length"),
        weight_bytes=sum(tensor.size for tensor in tensors.values()),
        layer_bytes=sum(t.size for name, t in tensors.items() if name.startswith("blk.")) // layers,
        embedding_bytes=tensors["token_embd.weight"].size if "output.weight" in tensors else 0,
    )


def _token_rules(header: Header) -> TokenRules:
    added = {
        header.text_at(_TOKENS, token): (token, kind)
        for token, kind in enumerate(header.integers("tokenizer.ggml.token_type"))
        if kind in (_CONTROL, _USER_DEFINED)
    }
    nfc = header.integer(stamp.NORMALIZE_NFC)
    return TokenRules(
        added_tokens={text: token for text, (token, _) in added.items()},
        control_markers=frozenset(text for text, (_, kind) in added.items() if kind == _CONTROL),
        normalize_nfc=header.text("tokenizer.ggml.pre") == "qwen2" if nfc is None else bool(nfc),
    )


def _required(header: Header, key: str) -> int:
    value = header.integer(key)
    if value is None or value < (0 if key.endswith("_id") else 1):
        raise ValueError(f"its header has no valid {key}")
    return value


def _quant_name(file_type: int | None) -> str:
    prefix = "LLAMA_FTYPE_MOSTLY_"
    names: dict[object, str] = {
        value: name for name, value in vars(llama).items() if name.startswith(prefix)
    }
    return names.get(file_type, "F32" if file_type == 0 else "unknown").removeprefix(prefix)
