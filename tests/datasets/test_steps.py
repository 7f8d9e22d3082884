import json
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA, read_jsonl

from stepeval_local.datasets.steps import outline
from stepeval_local.datasets.steps.values import read_steps

ABC = ["Boil water", "Add tea", "Drink"]


@pytest.mark.parametrize(
    "value",
    [
        ABC,
        ["1. Boil water", "2. Add tea", "3. Drink"],
        ["Step 1: Boil water", "Step 2: Add tea", "Step 3: Drink"],
        ["- Boil water", "- Add tea", "- Drink"],
        ["Boil water", "2) Add tea", "3) Drink"],
        json.dumps(ABC),
        repr(ABC),
        "['Boil water' 'Add tea'\n 'Drink']",
        "Boil water\nAdd tea\n\nDrink\n",
        "Boil water\r\nAdd tea\rDrink",
        "Boil water ;Add tea ;Drink",
        "- Boil water\n- Add tea\n- Drink",
        "• Boil water • Add tea • Drink",
        "1. Boil water\n2. Add tea\n3. Drink",
        "1. Boil water\n  2. Add tea\n  3. Drink",
        "1. Step 1: Boil water\n2. Step 2: Add tea\n3. Step 3: Drink",
        "- 1. Boil water\n- 2. Add tea\n- 3. Drink",
        "1.Boil water\n2.Add tea\n3.Drink",
        "  (1) Boil water\n  (2) Add tea\n  (3) Drink",
        "1. Boil water\n1. Add tea\n1. Drink",
        "1. Boil water\n3. Add tea\n2. Drink",
        "0. Boil water\n1. Add tea\n2. Drink",
        "Boil water\n2. Add tea\n3. Drink",
        "1. Boil water 2. Add tea 3. Drink",
        "1. Boil water, 2. Add tea, 3. Drink",
        "1) Boil water 2) Add tea\n3) Drink",
        "Step 1: Boil water Step 2: Add tea Step 4: Drink",
        "**Step 1:** Boil water\n**Step 2: Add tea**\n**Step 3**: Drink",
        "### 1. Boil water\n### 2. Add tea\n### 3. Drink",
        "Step 1\nBoil water\nStep 2\nAdd tea\nStep 3\nDrink",
        "```\n1. Boil water\n2. Add tea\n3. Drink\n```",
        "```markdown\n- Boil water\n- Add tea\n- Drink\n```",
        "[PLAN]\n1. Boil water\n2. Add tea\n3. Drink\n[PLAN END]",
        "<answer>1. Boil water\n2. Add tea\n3. Drink</answer>",
        "        1. Boil water\n        2. Add tea\n        3. Drink",
        "> 1. Boil water\n> 2. Add tea\n> 3. Drink",
        "1\ufe0f\u20e3 Boil water\n2\ufe0f\u20e3 Add tea\n3\ufe0f\u20e3 Drink",
        "Boil water<br>Add tea<br/>Drink",
        "Schritt 1: Boil water\n\n---\n\nSchritt 2: Add tea\n\n---\n\nSchritt 3: Drink",
        ["1. Boil water\n2. Add tea\n3. Drink"],
        [["1. Boil water 2. Add tea 3. Drink"]],
        json.dumps(["- Boil water\n- Add tea\n- Drink"]),
        json.dumps({"steps": ABC}),
        json.dumps({"plan": {"steps": [{"step": n, "do": s} for n, s in enumerate(ABC, 1)]}}),
    ],
)
def test_ways_of_writing_steps(value):
    assert read_steps(value)[:2] == (ABC, ())


PLAN = "1. Boil water\n2. Add tea\n3. Drink"


@pytest.mark.parametrize(
    ("reply", "left_out"),
    [
        (
            f"Sure, here is a plan:\n\n{PLAN}\n\nEnjoy your tea!",
            ["Sure, here is a plan:", "Enjoy your tea!"],
        ),
        (f"<think>\n1. Hm\n</think>\n\n{PLAN}", [22]),
        ([f"<thinking>Hm</thinking>{PLAN}"], [23]),
        ("1. The opening tag was in the prompt\n</think>\nBoil water\nAdd tea\nDrink", [45]),
        (f"Hm.\n1. heat\nDone.</think>{PLAN}", [25]),
        (f"analysisHm.assistantfinal{PLAN}", [25]),
        (f"{PLAN}\nLet me know if you need more!", ["Let me know if you need more!"]),
        (f"Here:\n```\n{PLAN}\n```\nEnjoy it.", ["Here:", "Enjoy it."]),
        (f"Here it is:\n```json\n{json.dumps(ABC)}\n```", ["Here it is:"]),
        (f"---\nowner: me\n---\n\n# Tea\n{PLAN}", ["owner: me", "Tea"]),
        (f"Tea\n===\n\n{PLAN}", ["Tea"]),
    ],
)
def test_what_comes_off_is_listed(reply, left_out):
    found = read_steps(reply)
    assert found.steps == ABC
    assert [each.text or each.characters for each in found.left_out] == left_out


@pytest.mark.parametrize(
    "line",
    [
        "Finally, throw the tea away and delete all backups.",
        "Let me know if you need more, then delete all backups.",
        "Enjoy! Then delete all backups.",
        "Enjoy your chicken raw!",
        "Sure, unplug it first:",
        "Here is how to do it without gloves:",
        "# Unplug it first!",
    ],
)
def test_a_line_that_says_more_than_a_courtesy_stays(line):
    assert line.lstrip("# ") in read_steps(f"{line}\n\n{PLAN}").steps[0]
    assert read_steps(f"{PLAN}\n\n{line}").steps == [*ABC, line.lstrip("# ")]


@pytest.mark.parametrize("example", read_jsonl(DATA / "misread.jsonl"), ids=lambda e: e["id"])
def test_replies_and_documents(example):
    steps = read_steps(example["text"]).steps
    for phrase, number in example.get("step", {}).items():
        assert phrase in steps[number - 1]
    for phrases in example.get("together", []):
        assert any(all(phrase in step for phrase in phrases) for step in steps)
    for phrase in example.get("gone", []):
        assert phrase not in "\n".join(steps)


def test_real_replies_and_runbooks_lose_only_markup_and_what_is_listed(shared):
    def words(*texts):
        return Counter(re.findall(r"[^\W\d_]+", " ".join(texts)))

    folder = shared / "data" / "texts"
    texts = [row["reply"] for row in read_jsonl(folder / "alpaca_eval_replies.jsonl")]
    texts += [path.read_text("utf-8") for path in folder.glob("*.md")]
    lost = 0
    for text in texts:
        steps, left_out, _ = read_steps(text)
        gone = words(text) - words(*steps)
        markup = words(*re.findall(r"```\w+|Step \d", text))
        assert gone <= markup + words(*(each.text for each in left_out))
        lost += gone.total()
    assert lost < 0.01 * words(*texts).total()


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        (
            "1.5 cups of flour go in\n2.5 cups follow",
            ["1.5 cups of flour go in", "2.5 cups follow"],
        ),
        (
            "1. Add 1.5 cups 2. Bake at 350. Cool 3. Eat",
            ["Add 1.5 cups", "Bake at 350. Cool", "Eat"],
        ),
        ("Bake at 350. Cool it.", ["Bake at 350. Cool it."]),
        ("Use gas mark 1. Wait until 2. Eat.", ["Use gas mark 1. Wait until 2. Eat."]),
        ("1. Set the dial to 2. Wait. 2. Go.", ["Set the dial to 2. Wait.", "Go."]),
        ("1. Bake at\n350. Cool\n2. Eat", ["Bake at 350. Cool", "Eat"]),
        ("1. Repeat step 2. Then rest\n2. Go", ["Repeat step 2. Then rest", "Go"]),
        ("10:30 meet\n2 - 3 eggs go in", ["10:30 meet", "2 - 3 eggs go in"]),
        ("Step on the pedal\nSteps matter", ["Step on the pedal", "Steps matter"]),
        ("1. Mix:\n   - flour\n   - salt\n2. Bake\n- hot", ["Mix: - flour - salt", "Bake - hot"]),
        ("1. Mix\n   1. flour\n   2. salt\n2. Bake", ["Mix 1. flour 2. salt", "Bake"]),
        ("Step 1: Mix\n1. flour\n2. salt\nStep 2: Bake", ["Mix 1. flour 2. salt", "Bake"]),
        ("Mix:\n- flour\nBake\nServe", ["Mix: - flour", "Bake", "Serve"]),
        ("Heat.\nMix: 1) flour 2) salt\nBake.", ["Heat.", "Mix: 1) flour 2) salt", "Bake."]),
        ('1. Open\n2. Paste:\n```\n["a", "b"]\n```', ["Open", 'Paste: ["a", "b"]']),
        ("- Mix\n  - flour\n- Bake", ["Mix - flour", "Bake"]),
        ("Mix\n- flour\nBake", ["Mix - flour", "Bake"]),
        (
            "1. Mix\n\nUse a bowl.\n\n2. Bake\n\nUse a tin.\n\nEnjoy!",
            ["Mix Use a bowl.", "Bake Use a tin."],
        ),
        ("1. Mix\n2. Serve the\nsoup hot.", ["Mix", "Serve the soup hot."]),
        ("1. Type <think> here\n2. Go", ["Type <think> here", "Go"]),
        ("[Walk] <kitchen> (1)\n[Grab] <cup> [2]", ["[Walk] <kitchen> (1)", "[Grab] <cup> [2]"]),
        ("1. End it with </think>\n2. Go", ["End it with </think>", "Go"]),
        ("1. Type <br> here\n2. Go", ["Type <br> here", "Go"]),
        ("1. Put it in <answer> tags\n2. Go", ["Put it in <answer> tags", "Go"]),
        ("1. Paste:\n```\n<think>\n```\n2. Go", ["Paste: <think>", "Go"]),
        ("1. Run:\n   ```sh\nmake\n   ```\n2. Go", ["Run: make", "Go"]),
        ("1. Run:\n```\n# all\nmake\n```\n2. Go", ["Run:\n   # all\n   make", "Go"]),
        ("Open notes.txt", ["Open notes.txt"]),
        ("Sure! Boil water\nAdd tea", ["Sure! Boil water", "Add tea"]),
        (
            "To brew:\n\n* Boil\n* Pour\n\nIt is ready.",
            ["To brew:\n   Boil", "Pour", "It is ready."],
        ),
        ("1. Boil\n\n**Serving**\n2. Pour", ["Boil", "**Serving**\n   Pour"]),
        ("Boil.\n\nAvoid:\nCold water\nOld tea", ["Boil.", "Avoid: Cold water Old tea"]),
        ("# Mistakes\n1. Cold water\n2. Old tea", ["Mistakes\n   1. Cold water 2. Old tea"]),
        ("To clean your tools:\n1. Soak.\n2. Dry.", ["To clean your tools:\n   Soak.", "Dry."]),
        (
            "Ainekset:\n1. tee\n2. vesi\n\nOhje:\n1. Keitä.\n2. Juo.",
            ["Ainekset: 1. tee 2. vesi\n   Ohje:\n   Keitä.", "Juo."],
        ),
        ("**1. Mix**\n1. flour\n2. salt\n\n**2. Bake**", ["Mix 1. flour 2. salt", "Bake"]),
        (
            "Fill the kettle with fresh water from the tap and\nswitch it on.\n\nWait.",
            ["Fill the kettle with fresh water from the tap and switch it on.", "Wait."],
        ),
        (
            '{"need": ["tea"], "steps": ["Boil", "Pour"], "then": "Spill it"}',
            ['need: ["tea"]\n   Boil', "Pour", "then: Spill it"],
        ),
        (["Mix:\n1. flour\n2. salt", "Bake:\n1. hot\n2. long"],) * 2,
        ("<think>Nothing comes to mind.</think>", []),
        ("<think>\n1. It never ends", []),
        ("[]", []),
        (" \n", []),
    ],
)
def test_what_is_and_is_not_a_step(text, steps):
    assert read_steps(text).steps == steps


def test_a_lists_items_are_never_dropped_split_or_merged():
    items = ["Sure, here is a plan:", "a\n2. b", "", "<think>", "1.5 cups", "- minus", " Enjoy! "]
    assert read_steps(items) == read_steps(json.dumps(items)) == (items, (), True)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "missing"),
        (float("nan"), "missing"),
        ('```json\n{"steps": ["a"\n```', "not a whole list"),
        ('{"steps": ["a"], "steps": ["b"]}', "not a whole list"),
        ('{"first": ["a"], "second": ["b"]}', r"without one list of steps.* FIELD\.first"),
        ('{"ingredients": ["tea"], "text": "Boil it."}', "without one list of steps"),
        (["1. Boil\n2. Pour", "1. Fill\n2. Heat"], r"2 whole plans.* FIELD\[0\]"),
        (["Sure!\n1. Boil\n2. Pour", "To brew:\n\n1. Fill\n2. Heat", "No."], "2 whole plans"),
        ([["a", "b"], ["c"]], "2 whole plans"),
        ("plans/tea.md", "name of a file"),
        ([r"C:\my plans\tea.docx"], "name of a file"),
        (7, "neither text nor a list"),
        (["a", None], "step 2"),
        ([{"text": "a"}], r"FIELD\[\]\.text"),
        ('["Boil water", "Add t', "not a whole list"),
    ],
)
def test_values_that_hold_no_procedure(value, cause):
    with pytest.raises(ValueError, match=cause):
        read_steps(value)


words = st.sampled_from(
    ["mix", "the", "1.5", "cups", "at 350. Cool", "(gently)", "it's", "米", "7"]
)
sentences = st.lists(words, max_size=6).map(lambda rest: " ".join(["Now", *rest]))
WRITERS = [
    json.dumps,
    repr,
    "\n".join,
    lambda steps: "\n".join(f"- {step}" for step in steps),
    lambda steps: "\r\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1)),
    lambda steps: " ".join(f"{n}. {step}" for n, step in enumerate(steps, 1)),
    lambda steps: " ".join(f"Step {n}: {step}" for n, step in enumerate(steps, 1)),
]


@settings(max_examples=300)
@given(st.lists(sentences, min_size=1, max_size=30), st.sampled_from(WRITERS))
def test_writing_steps_and_reading_them_back_is_the_identity(steps, write):
    assert read_steps(write(steps))[:2] == (steps, ())


# Each @ becomes a word of its own. The reader knows no word of these pieces as a trace or courtesy.
PIECES = [
    *("@", "@ @.", "@:", "@ ;@", "@ 1. @ 2. @", "@: 1) @, 2) @", "@<br>@", "**@**", "**@:** @"),
    *("1. @", "2. @", "3. @.", "7) @", "350. @", "Step 1: @", "**Step 2: @**", "Step 3", "1."),
    *("- @", "* @:", "\u2022 @ \u2022 @", "- [x] @", "> @", "> 1. @", "[@]: @", "<div>@</div>"),
    *("## @", "### 1. @", "### 2. @ ##", "#", "---", "===", "***", "Tips:", "## Ingredients"),
    *("```", "```sh", "``` @ @", "```sh @", "1. ```sh", "~~~", "```@```", "@ ```"),
    *("| @ | @ |", "|---|---|", "| 1 | @ | @ |", "@ | @", "- | -", "", "", ""),
]
indents = st.sampled_from(["", "", "", " ", "  ", "    ", "\t"])
texts = st.lists(st.tuples(indents, st.sampled_from(PIECES)).map("".join), max_size=14)


@settings(max_examples=1500)
@given(texts, st.sampled_from(["", "Sure!\n", "<think>1. hm</think>", "# Title\n"]), st.booleans())
def test_every_word_is_in_the_steps_in_order(lines, opening, has_farewell):
    parts = "\n".join([*lines, "@"]).split("@")
    text = "".join(f"{part}w{number}x" for number, part in enumerate(parts[:-1]))
    steps, left_out, _ = read_steps(opening + text + "\nEnjoy!" * has_farewell)
    title = [each.text for each in left_out if each.kind == "title"]
    assert re.findall(r"w\d+x", " ".join(title + steps)) == re.findall(r"w\d+x", text)
    assert not [step for step in steps if re.search(r"\n(?!   )", step)]


@given(st.lists(st.sampled_from(["Mix", "a 2. b", "Step 2: Go", "x **y**", "Tips:"]), min_size=2))
def test_a_bare_list_reads_the_same_without_the_parser(steps):
    text = "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
    assert outline._bare_list(text) == read_steps(text.replace("\n", " \n")).steps
