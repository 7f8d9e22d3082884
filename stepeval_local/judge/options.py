"""The judge's options. `Judge`, `judge_dataset`, the command and the scorer all take these."""

from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any

from stepeval_local._util import defaults
from stepeval_local._util.errors import InputError


def _option(group: str, help: str = "", default: object = None, **accepts: Any) -> Any:
    """`accepts` has the `choices`, or a `metavar`, with the `most` that a number may be."""
    return field(default=default, metadata={"group": group, "help": help, **accepts})


@dataclass(frozen=True)
class JudgeOptions:
    model: str | PathLike[str] | None = _option(
        "Model",
        "A hub repository, a checkpoint folder, a GGUF file or a folder of them. "
        f"[default: ${defaults.MODEL_VARIABLE}, or {defaults.MODEL}]",
        metavar="MODEL",
    )
    quant: str | None = _option("Model", f"[default: {defaults.QUANT}]", choices=defaults.QUANTS)
    calibration: bool = _option(
        "Model", "Convert to Q4_K_M quickly, at the cost of verdicts further from BF16's.", True
    )
    prompt: Any = _option(
        "Model", "Use this prompt in place of the model's own.", metavar="FILE|generic|brief"
    )
    max_tokens: int = _option(
        "Model", "The longest answer.", defaults.MAX_TOKENS, metavar="N", most=2**31
    )
    device: str = _option("Machine", default="auto", choices=defaults.DEVICES)
    threads: int | None = _option("Machine", "[default: one for each core]", metavar="N", most=512)
    memory: float | None = _option(
        "Machine",
        "The most that the run may use, weights included. [default: 3/4 of the machine]",
        metavar="GIB",
        most=2.0**20,
    )

    def __post_init__(self) -> None:
        if isinstance(self.quant, str):
            object.__setattr__(self, "quant", self.quant.lower())
        for option in fields(self):
            name, value = option.name, getattr(self, option.name)
            choices, most = option.metadata.get("choices"), option.metadata.get("most")
            if value is option.default:
                continue
            if choices and value not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
            if most and not 0 < (value or 0) <= most:
                raise InputError(f"{name} must be above 0 and at most {most:,.0f}, not {value}.")
