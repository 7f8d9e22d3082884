"""Loads the evaluation prompt, `prompt.md`, and fills it in with a case."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from os import PathLike
from pathlib import Path
from string import Formatter

from stepeval_local._util.errors import InputError
from stepeval_local.protocol.case import Case

PLACEHOLDERS = ("goal", "reference_steps", "steps")


@dataclass(frozen=True)
class Prompt:
    """A template that has the three placeholders and no others."""

    text: str

    def __post_init__(self) -> None:
        """Raise ValueError if a placeholder is unknown or missing."""
        found = set()
        for _, name, spec, conversion in Formatter().parse(self.text):
            if name is None:
                continue
            if name not in PLACEHOLDERS or spec or conversion:
                whole = name + (f"!{conversion}" if conversion else "")
                whole += f":{spec}" if spec else ""
                raise ValueError(
                    f"it has the unknown placeholder {{{whole[:60]}}}. Only {{goal}}, "
                    "{reference_steps} and {steps} are filled; write other braces as {{ and }}"
                )
            found.add(name)
        if missing := [f"{{{name}}}" for name in PLACEHOLDERS if name not in found]:
            raise ValueError(f"it lacks the placeholder {' and '.join(missing)}")

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def fill(self, case: Case) -> str:
        return self.text.format(
            goal=case.goal,
            reference_steps=numbered(case.reference_steps),
            steps=numbered(case.candidate_steps),
        )


PromptChoice = Prompt | str | PathLike[str] | None


def numbered(steps: Sequence[str]) -> str:
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))


def load_prompt(choice: PromptChoice) -> Prompt | None:
    """Load the prompt that `--prompt` names: a file, `generic` or `brief`."""
    if choice is None or isinstance(choice, Prompt):
        return choice
    if choice in ("generic", "brief"):
        return shipped_prompt(str(choice))
    try:
        return Prompt(Path(choice).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot use the prompt {choice}: {error}.") from error


def shipped_prompt(name: str) -> Prompt:
    return Prompt((resources.files(__package__) / f"{name}.md").read_text(encoding="utf-8"))


def no_prompt_error(model: str) -> InputError:
    return InputError(
        f"{model} has no evaluation prompt (prompt.md). Pass --prompt FILE with the prompt that "
        "it was trained on, or --prompt generic if it was trained on none."
    )
