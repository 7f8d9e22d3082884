"""Drafts tokens by prompt lookup. This works because answers quote steps and the prompt."""

from array import array

# On a CPU, checking 16 tokens costs about five single steps, so only a long match is worth it.
MATCH = 8
MOST_DRAFTED = 15


def draft_for(tokens: list[int]) -> list[int]:
    """Return the tokens that followed the last `MATCH` tokens when they last occurred, if ever."""
    numbers = array("I", tokens)
    text, width = numbers.tobytes(), numbers.itemsize
    found = text.rfind(text[-MATCH * width :], 0, len(text) - width)
    return tokens[found // width + MATCH :][:MOST_DRAFTED] if found >= 0 else []
