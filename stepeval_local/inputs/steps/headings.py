"""Guesses from a heading what kind of list follows. A wrong guess moves a cut but loses no text."""

import re
from enum import IntEnum
from functools import lru_cache

from stepeval_local.inputs.steps.markers import marker_of


class Role(IntEnum):
    """What a heading introduces, ordered from least to most likely to be the procedure."""

    PROHIBITION = -2
    ASIDE = -1
    NONE = 0
    PROCEDURE = 1


_NEVER = r"(?:never|do not|don.t|must not|should not|under no|nunca|niemals|jamais)\b"
# A prohibition refers to the list below it. "Never miss a flight" and "How to avoid jet lag" don't.
_PROHIBITION = re.compile(
    rf"(?:^|[,:] )(?:you |please )?(?:{_NEVER}|avoid\b)(?! forget| skip| panic| worry)"
    r"(?!.* (?:with|using|by following) (?:these|this|the following) (?:\w+ )?(?:steps|tips|plan))"
    rf".*(?::$|\b(?:these|this|following)\b)|\b(?:{_NEVER}|avoid|not to do|never do):?$"
    r"|\b(?:avoid|none of) the following|^(?:common )?(?:mistakes|pitfalls|don.?ts)\b"
    r"|^(?:things|what) (?:to avoid|not to|never to|you (?:must|should) (?:not|never))"
    r"|\b(?:forbidden|prohibited)(?: \w+)?:?$|禁止|不要"
)
_ASIDE = re.compile(
    r"^(?:if|unless|otherwise)\b|^(?:method|option|approach) [2-9b-f]\b"
    r"|\b(?:ingr[eé]dient\w*|supplies|material\w*|tools|equipment|need|needed|required"
    r"|pre-?requisites?|requirements?|before you|contents|tips?|notes?|hints?|warnings?|cautions?"
    r"|precautions?|safety|mistakes|pitfalls|variations?|alternative\w*|optional|troubleshooting"
    r"|roll ?back|faq|references|see also|symptoms|causes|purpose|scope|benefits"
    r"|considerations|summary|overview|storage|consejos|errores|conseils|erreurs"
    r"|zutaten|tipps|fehler|材料|食材|小贴士|注意事项)\b"
)
_NAMES = (
    "steps|instructions|directions|method|procedure|pasos|instrucciones|[eé]tapes|zubereitung"
    "|anleitung|schritte|步骤|做法"
)
_PROCEDURE = re.compile(
    rf"\b(?:{_NAMES}|plan(?! (?:the|your|a) )|how|guide|mitigation|resolution|preparación)\b"
)
_ONLY_A_NAME = re.compile(rf"(?i)[\W\d_]*+(?:{_NAMES})[\W_]*")
_WARNING = re.compile(rf"(?i)\W*+(?:{_NEVER}|(?:avoid|warning|danger|caution)\b)")
_SHORT = 5  # A heading of more words than this is a sentence.


@lru_cache
def role_of(heading: str) -> Role:
    """Classify a heading. "Rollback steps" is an aside; "Follow these steps for safety:" is not."""
    plain = heading[-200:].lower().replace("_", " ").replace("*", "").strip()
    sentence = re.sub(r"^[\W\d]+", "", re.split(r"[.!?] ", plain)[-1])
    if _PROHIBITION.search(sentence):
        return Role.PROHIBITION
    if marker_of(heading).kind == "series":  # "Day 3: Storage" is a day like the others.
        sentence = " ".join(re.findall(r"\w+", plain)[:2])
    is_procedure = _PROCEDURE.search(sentence)
    is_sentence = len(sentence.split()) > _SHORT or sentence.startswith("how ")
    if _ASIDE.search(sentence) and not (is_procedure and is_sentence):
        return Role.ASIDE
    return Role.PROCEDURE if is_procedure else Role.NONE


def role_under(headings: list[str]) -> Role:
    """Return the role of the innermost heading that has one. A prohibition at any level wins."""
    roles = [Role.NONE, *filter(None, map(role_of, headings))]
    return Role.PROHIBITION if Role.PROHIBITION in roles else roles[-1]


def names_the_procedure(heading: str) -> bool:
    """Whether the heading is only a word for a procedure, such as "3. Procedure" or "Steps:"."""
    return bool(_ONLY_A_NAME.fullmatch(heading))


def is_warning(heading: str) -> bool:
    return bool(_WARNING.match(heading)) or role_of(heading) == Role.PROHIBITION
