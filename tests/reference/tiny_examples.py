"""The cases and answers that the tiny checkpoint memorises."""

import itertools
import json

PROCEDURES = {
    "tea": ("Brew tea", ["Boil water.", "Put a bag in a cup.", "Pour the water.", "Wait."]),
    "seed": ("Sow a bean", ["Fill a pot.", "Push the bean in.", "Water the pot."]),
    "tyre": ("Pump a tyre", ["Open the valve.", "Fit the pump.", "Pump.", "Close the valve."]),
    "crepe": ("Cook a crêpe", ["Heat a pan to 200 °C.", "Pour the batter.", "Flip the crêpe."]),
    "rice": ("Cook rice (米)", ["Rinse the rice.", "Add water.", "Simmer.", "Serve 🍚."]),
    "file": ("Save a file", ['Open "C:\\notes".', "Type a name.", "Press {Enter}."]),
}
LAYOUTS = [
    lambda answer: json.dumps(answer, ensure_ascii=False),
    lambda answer: json.dumps(answer, separators=(",", ":")),
    lambda answer: json.dumps(answer, indent=2, ensure_ascii=False),
    lambda answer: f"```json\n{json.dumps(answer, indent=2)}\n```",
    lambda answer: json.dumps(answer, indent="\t", ensure_ascii=False),
]
# Answers that leave the card's shape, so that the grammar has something to override.
MALFORMED = {
    "out-of-range": '{"reasoning": "Odd.", "critical_failures": '
    '[{"failure": "Late.", "L1_steps": [9], "L2_steps": [1]}]}',
    "sign-off": '{"reasoning": "Fine.", "critical_failures": []} Hope that helps!',
    "stops-early": '{"reasoning": "I give up',
    "string-failure": '{"reasoning": "Bad.", "critical_failures": [ 7 ]}',
}


def failure(text, reference_steps, candidate_steps):
    return {"failure": text, "L1_steps": reference_steps, "L2_steps": candidate_steps}


def edits(steps):
    first, second, *rest = steps
    skipped = failure(f"Skips: {second}", [2], [])
    swapped = failure(f"Too late: {first}", [1, 2], [1, 2])
    yield "same", steps, "The steps match.", []
    yield "extra", [*steps, "Tidy up."], "Tidying does no harm.", []
    yield "skip", [first, *rest], "A step is missing.", [skipped]
    yield "swap", [second, first, *rest], "The order is wrong.", [swapped]
    yield "both", [*rest, first], "Two faults.\nBoth matter.", [skipped, swapped]


def example(name, procedure, candidate, answer, well_formed=True):
    goal, reference = PROCEDURES[procedure]
    case = {"goal": goal, "reference_steps": reference, "candidate_steps": candidate}
    return {"id": name, **case, "answer": answer, "well_formed": well_formed}


def examples():
    layouts = itertools.cycle(LAYOUTS)
    for name, (_, steps) in PROCEDURES.items():
        for edit, candidate, reasoning, failures in edits(steps):
            answer = {"reasoning": reasoning, "critical_failures": failures}
            yield example(f"{name}-{edit}", name, candidate, next(layouts)(answer))
        next(layouts)
    nothing = {"reasoning": "No steps.", "critical_failures": [failure("Empty.", [1], [])]}
    yield example("tea-empty", "tea", [], json.dumps(nothing))
    for (name, answer), procedure in zip(MALFORMED.items(), PROCEDURES, strict=False):
        yield example(name, procedure, [f"Answer with {name}."], answer, well_formed=False)
