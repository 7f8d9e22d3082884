"""Telling a slip of the hand from another word."""

_SHORTEST_WORD = 3  # Any grade, such as B or 4, is one key from the others.
_ENDINGS = ("ed", "es", "ing")
_NEGATIONS = ("a", "n", "!")  # As in atypical.


def is_typo_of(typed: str, meant: str) -> bool:
    """Whether one word is off by a key or an ending. Words are joined by underscores."""
    if typed.replace("_", "") == meant.replace("_", ""):
        return True
    typed_words, meant_words = typed.split("_"), meant.split("_")
    if len(typed_words) != len(meant_words):
        return False
    differing = [(a, b) for a, b in zip(typed_words, meant_words, strict=True) if a != b]
    return len(differing) == 1 and _is_slip(*differing[0])


def _is_slip(typed: str, meant: str) -> bool:
    if len(meant) < _SHORTEST_WORD or not meant.isalpha():
        return False
    shorter, longer = sorted([typed, meant], key=len)
    if any(longer == negation + shorter for negation in _NEGATIONS):
        return False
    return any(longer == shorter + ending for ending in _ENDINGS) or _is_one_key_off(typed, meant)


def _is_one_key_off(typed: str, meant: str) -> bool:
    while typed and meant and typed[0] == meant[0]:
        typed, meant = typed[1:], meant[1:]
    is_added, is_dropped = typed[1:] == meant, typed == meant[1:]
    is_replaced = typed[1:] == meant[1:]
    is_swapped = typed == meant[1:2] + meant[:1] + meant[2:]
    return is_added or is_dropped or is_replaced or is_swapped
