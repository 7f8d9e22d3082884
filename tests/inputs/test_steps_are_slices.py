"""The steps and `left_out` contain all of the source, except markers and space between steps."""

# ruff: noqa: RUF001, RUF003

import json
import random
import re
from collections import Counter
from textwrap import indent

import pytest
from support import read_jsonl

from stepeval_local.inputs.steps.values import read_steps

# Each @ becomes a word of its own. Only the markers in ‹› may be removed.
TEXT = [
    *("@", "@ @.", "@:", "**@**", "**@:** @", "> @", "[@]: @", "<div>@</div>", "", "", "", ""),
    *("‹1. ›@", "‹2. ›@", "‹3. ›@.", "‹7) ›@", "‹Step 1: ›@", "‹**Step 2:** ›@", "‹### 1. ›@"),
    *("‹- ›@", "‹* ›@:", "‹- ›[x] @", "‹- ›[ ] @", "\u2013 20 °C @", "+ 4 @", "2 - @", "350. @"),
    *("3.2 A@", "B. @", "Day 2", "## Phase 1 - @", "## @", "Tips:", "Never do these:", "## Steps"),
    *("---", "***", "<think>@</think>", "@  \t@", "~~@~~"),
]
TABLES = [
    "| @ | @ |\n‹|---|:-:|›\n| 1 | @ |\n| 2 | - @ |",
    "@ | @\n‹--- | ---›\n1. | @\n- 20 | # @",
    "| 1 | @ |",
]
CODE = [
    "```sh\n# @\n- @\n  @ \\\n\n1. @\n```",
    "~~~\n+ @\n\t@\n~~~",
    "@:\n\n        # @\n          - @",
    "```@```",
]
KEYS = ["never", "do", "if not", "mg", "step", "notes", "then"]


def filled(template):
    first, *parts = template.split("@")
    return first + "".join(f"w{number}x{part}" for number, part in enumerate(parts))


def solid(text):
    return "".join(text.split())


@pytest.mark.parametrize(
    "pieces", [TEXT, TEXT + 5 * TABLES, TEXT + 5 * CODE], ids=["text", "tables", "code"]
)
def test_text(pieces):
    chance = random.Random(19)
    for _ in range(1000):
        indents = chance.choices(
            ["", " ", "  ", "    ", "\t"], [9, 1, 1, 1, 1], k=chance.randint(1, 12)
        )
        lines = [indent(chance.choice(pieces), each) for each in indents]
        marked = filled("\n".join([*lines, "@"]))
        text = re.sub("[‹›]", "", marked)
        found = read_steps(f"+++\nby = 1\n+++\n# Title\n{text}\n\nEnjoy!", document=True)
        assert [each.text for each in found.left_out[:3]] == ["by = 1", "Title", "Enjoy!"]
        pattern = re.escape(solid(marked)).replace("‹", "(?:").replace("›", ")?")
        assert re.fullmatch(pattern, solid("".join(found.steps))), text
        rules = re.findall(
            r"\|---\|:-:\||--- \| ---",
            "\n".join(found.steps + [each.text for each in found.left_out]),
        )
        assert len(rules) == len(re.findall(r"\|---\|:-:\||--- \| ---", text)), text
        for step in found.steps:
            assert_lines_are_kept(step, text)


def assert_lines_are_kept(step, text):
    """The lines after a step's first keep their inner spaces, and their indents move as one."""
    shifts = set()
    for line in step.split("\n")[1:]:
        if word := re.search(r"w\d+x", line):
            [source] = [each for each in text.split("\n") if word[0] in each]
            assert source.endswith(line.lstrip()), text
            if source.strip() == line.strip():
                shifts.add(len(source) - len(line))
    assert len(shifts) <= 1, text


def test_json():
    chance = random.Random(19)

    def text():
        return chance.choice(["@", "@ @.", "2 - @", "\u2013 20 @", "[x] @", "# @", "@: (@)"])

    def fields():
        values = [text(), text(), [text(), text()], {"@": text()}, 2.5, 7, False, None]
        return {key: chance.choice(values) for key in chance.sample(KEYS, chance.randint(1, 3))}

    for _ in range(1000):
        items = [chance.choice([text, fields])() for _ in range(chance.randint(2, 5))]
        value = chance.choice(
            [items, {"steps": items}, {"@": text(), "plan": {"steps": items}} | fields()]
        )
        source = filled(json.dumps(value, ensure_ascii=False))
        source = chance.choice([source, f"```json\n{source}\n```"])
        steps, left_out, *_ = read_steps(source)
        read = "".join([*steps, *(each.text for each in left_out)])
        assert not Counter(re.sub(r'[\s"{}\[\],:]', "", source)) - Counter(read), source
        assert re.findall(r"w\d+x", read) == re.findall(r"w\d+x", source)


@pytest.fixture
def public_texts(shared):
    folder = shared / "data" / "texts"
    replies = [row["reply"] for row in read_jsonl(folder / "alpaca_eval_replies.jsonl")]
    return replies + [path.read_text("utf-8") for path in folder.glob("*.md")]


def test_public_replies_and_runbooks_lose_only_markers(public_texts):
    for text in public_texts:
        steps, left_out, *_ = read_steps(text)
        read = solid("".join([*steps, *(each.text for each in left_out)]))
        markers = re.findall(r"(?m)^ ?(?:---$|[#* ]*(?:Step )?\d+[.:)][*]*|#+ |[-*•] )", text)
        assert Counter(solid(text)) - Counter(read) <= Counter("".join(markers)), text


def test_no_step_of_a_public_text_swallows_the_rest_of_its_page(public_texts):
    for text in public_texts:
        steps = read_steps(text).steps
        assert all(len(step) < 0.6 * len(text) for step in steps[1:]), text
        assert len(steps) >= 4, text
