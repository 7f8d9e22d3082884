"""An answer that is still being generated."""

import json
import re

_REASONING = re.compile(r'"reasoning"\s*:\s*"((?:[^"\\]|\\[^u]|\\u[0-9a-fA-F]{4})*+)')


def reasoning_so_far(text: bytes) -> str:
    """The grammar has let only whole escapes through, but for one at the very end."""
    found = _REASONING.search(text.decode(errors="ignore"))
    return str(json.loads(f'"{found[1]}"', strict=False)) if found else ""
