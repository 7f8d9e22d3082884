"""The judge's options. `Judge`, `judge_dataset`, the command and the scorer all take these."""

from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from os import PathLike
from typing import Any

from stepeval_local._util import defaults
from stepeval_local._util.errors import InputError


def _option(group: str, help: str = "", default: object = None, **accepts: Any) -> Any:
    """Declare an option. `accepts` gives its `choices`, or a `metavar` and a number's `most`."""
    return field(default=default, metadata={"group": group, "help": help, **accepts})


@dataclass(frozen=True)
class JudgeOptions:
    model: str | PathLike[str] | None = _option(
        "Model",
        "Use this hub repository, checkpoint folder, GGUF file or folder of GGUF files. "
        f"[default: ${defaults.MODEL_VARIABLE}, or {defaults.MODEL}]",
        metavar="MODEL",
    )
    quant: str | None = _option(
        "Model", f"Use this quantization. [default: {defaults.QUANT}]", choices=defaults.QUANTS
    )
    calibration: bool = _option(
        "Model",
        "Do not calibrate Q4_K_M. Conversion is quicker, but the verdicts are further from the "
        "full model's.",
        True,
    )
    prompt: Any = _option(
        "Model", "Use this prompt in place of the model's own.", metavar="FILE|generic|brief"
    )
    max_tokens: int = _option(
        "Model",
        "Stop an answer after this many tokens.",
        defaults.MAX_TOKENS,
        metavar="N",
        most=2**31,
    )
    device: str = _option(
        "Machine", "Run the model on this device.", "auto", choices=defaults.DEVICES
    )
    threads: int | None = _option(
        "Machine", "Use this many CPU threads. [default: one for each core]", metavar="N", most=512
    )
    memory: float | None = _option(
        "Machine",
        "Use at most this much memory, weights included. [default: 3/4 of the machine]",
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
            if most and not isinstance(value, Integral if isinstance(most, int) else Real):
                kind = "a whole number" if isinstance(most, int) else "a number"
                raise InputError(f"{name} must be {kind}, not {value!r}.")
            if most and not 0 < float(value) <= most:
                raise InputError(f"{name} must be above 0 and at most {most:,.0f}, not {value}.")
