"""The keys that conversion adds to a GGUF file, so that judging needs no other file."""

import hashlib
from pathlib import Path

FORMAT = 1
FORMAT_KEY = "stepeval.format"
FILE_TYPE = "stepeval.file_type"
HEADER_DIGEST = "stepeval.header_sha256"
TENSOR_DIGEST = "stepeval.tensors_sha256"
FINGERPRINT = "stepeval.fingerprint"
REVISION = "stepeval.revision"
PROMPT = "stepeval.prompt"
CALIBRATED = "stepeval.calibrated"
END_TOKENS = "stepeval.end_token_ids"
REPETITION_PENALTY = "stepeval.repetition_penalty"
NORMALIZE_NFC = "stepeval.normalize_nfc"
SPECIAL_TOKENS = "stepeval.special_tokens"

# A placeholder: the header is written before the tensors, so the digests are filled in later.
BLANK_DIGEST = "-" * 64


def sealed(header: bytes, fingerprint: str, tensor_digest: str) -> bytes:
    header = _with_digest(header, HEADER_DIGEST, BLANK_DIGEST)
    header = _with_digest(header, FINGERPRINT, fingerprint)
    header = _with_digest(header, TENSOR_DIGEST, tensor_digest)
    return _with_digest(header, HEADER_DIGEST, hashlib.sha256(header).hexdigest())


def header_digest(path: Path, data_offset: int) -> str:
    with path.open("rb") as file:
        header = _with_digest(file.read(data_offset), HEADER_DIGEST, BLANK_DIGEST)
    return hashlib.sha256(header).hexdigest()


def _with_digest(header: bytes, key: str, digest: str) -> bytes:
    start = header.index(key.encode()) + len(key) + 12  # After the value's type and length.
    return header[:start] + digest.encode() + header[start + len(digest) :]
