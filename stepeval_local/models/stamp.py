"""The keys that conversion adds to a GGUF so that one file is the whole judge."""

import hashlib
from pathlib import Path

FORMAT = 1
FORMAT_KEY = "stepeval.format"
CHECKSUM = "stepeval.checksum"
FINGERPRINT = "stepeval.fingerprint"
REVISION = "stepeval.revision"
PROMPT = "stepeval.prompt"
END_TOKENS = "stepeval.end_token_ids"
NORMALIZE_NFC = "stepeval.normalize_nfc"
SPECIAL_TOKENS = "stepeval.special_tokens"

# The digests are known only after the tensors, so the header holds their places.
BLANK_DIGEST = "-" * 64


def sealed(header: bytes, fingerprint: str, tensor_digest: str) -> bytes:
    header = _with_digest(header, FINGERPRINT, fingerprint)
    return _with_digest(header, CHECKSUM, _checksum(header, tensor_digest))


def checksum_of(path: Path, data_offset: int) -> str:
    """What a converted file's `stepeval.checksum` is if no byte of it has changed."""
    with path.open("rb") as file:
        header = _with_digest(file.read(data_offset), CHECKSUM, BLANK_DIGEST)
        return _checksum(header, hashlib.file_digest(file, "sha256").hexdigest())


def _checksum(header: bytes, tensor_digest: str) -> str:
    return hashlib.sha256(header + tensor_digest.encode()).hexdigest()


def _with_digest(header: bytes, key: str, digest: str) -> bytes:
    start = header.index(key.encode()) + len(key) + 12  # After the value's type and length.
    return header[:start] + digest.encode() + header[start + len(digest) :]
