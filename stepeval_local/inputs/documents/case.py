"""Builds a case from two documents."""

from collections.abc import Sequence
from dataclasses import replace

from stepeval_local.inputs.steps.values import read_reply, read_steps
from stepeval_local.protocol.case import AnyCase, BadCase, Case, checked


def case_of(goal: str, reference: str, candidate: str, is_reply: bool = False) -> AnyCase:
    """Build a case from two texts. If `is_reply`, the candidate's reasoning trace is removed."""
    found = []
    for side, text, is_document in (
        ("reference", reference, True),
        ("candidate", candidate, not is_reply),
    ):
        try:
            found.append(read_steps(text, document=True) if is_document else read_reply(text))
        except ValueError as error:
            return BadCase(f"The {side} {error}.", goal)
    old, new = found
    left_out = [*(replace(each, side="reference") for each in old.left_out), *new.left_out]
    return checked(Case(goal, old.steps, new.steps, left_out=left_out))


def with_differing_titles(case: AnyCase) -> AnyCase:
    """Put the title or front matter back into step 1 if it differs between the two sides."""
    for kind in ("title", "front_matter"):
        old, new = left_out_texts(case, kind)
        # The judge reads the goal anyway, so ignore a title on one side that only repeats it.
        if isinstance(case, Case) and old != new and {old, new} != {"", case.goal}:
            case = replace(
                case,
                reference_steps=_opened_by(old, case.reference_steps),
                candidate_steps=_opened_by(new, case.candidate_steps),
                left_out=[each for each in case.left_out if each.kind != kind],
            )
    return case


def left_out_texts(case: AnyCase, kind: str) -> tuple[str, str]:
    """Return the text of one kind that was removed from the reference, and from the candidate."""
    of_kind = [each for each in case.left_out if each.kind == kind]
    old, new = (
        "\n".join(each.text or "" for each in of_kind if each.side == side)
        for side in ("reference", "candidate")
    )
    return old, new


def _opened_by(text: str, steps: Sequence[str]) -> list[str]:
    return ["\n".join([text, *steps[:1]]), *steps[1:]] if text else [*steps]
