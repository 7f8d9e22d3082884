"""What a heading says of the list under it. A wrong guess moves numbers, and costs no words."""

import re
from enum import IntEnum


class Role(IntEnum):
    """From the least likely to head the procedure to the most."""

    MISTAKES = -3
    SUPPLIES = -2
    REMARKS = -1
    NONE = 0
    PROCEDURE = 1


_WORDS = {
    Role.MISTAKES: r"mistakes?|pitfalls?|avoid|don.?ts?|do not|never|not to|errores|erreurs|fehler",
    Role.SUPPLIES: r"ingr[eé]dient\w*|supplies|material\w*|tools|equipment|need|needed|required"
    r"|pre-?requisites?|requirements?|before you|checklist|contents|zutaten|材料|食材",
    Role.REMARKS: r"tips?|notes?|hints?|warnings?|cautions?|precautions?|safety|variations?"
    r"|alternative\w*|optional|troubleshooting|roll ?back|faq|references|see also|symptoms|causes"
    r"|benefits|considerations|summary|overview|storage|consejos|conseils|tipps|小贴士|注意事项",
    Role.PROCEDURE: r"steps|instructions|directions|method|procedure|plan|how|guide|pasos"
    r"|instrucciones|preparaci[oó]n|[eé]tapes|zubereitung|anleitung|schritte|步骤|做法",
}
_PATTERNS = {role: re.compile(rf"(?i)\b(?:{words})\b") for role, words in _WORDS.items()}
_SHORT = 5  # Words. Anything longer is a sentence.


def role_of(heading: str) -> Role:
    """ "Rollback steps" heads an aside, and "Follow these steps to avoid a leak:" does not."""
    last_sentence = re.split(r"[.!?] ", heading[-200:].replace("_", " "))[-1]
    roles = [role for role, words in _PATTERNS.items() if words.search(last_sentence)]
    choose = min if len(last_sentence.split()) <= _SHORT else max
    return choose(roles, default=Role.NONE)
