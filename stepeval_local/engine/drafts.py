"""Drafts by prompt lookup: answers quote steps and repeat the prompt's phrases."""

from array import array

# On a CPU, a step of 16 tokens costs about five of one, so only a long match is worth a draft.
MATCH = 8
MOST_DRAFTED = 15


def draft_for(tokens: list[int]) -> list[int]:
    """What followed the last few tokens when they last occurred, if they have."""
    numbers = array("I", tokens)
    text, width = numbers.tobytes(), numbers.itemsize
    found = text.rfind(text[-MATCH * width :], 0, len(text) - width)
    return tokens[found // width + MATCH :][:MOST_DRAFTED] if found >= 0 else []
