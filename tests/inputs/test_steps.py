"""Where the reader cuts. That it loses nothing is tested in test_steps_are_slices.py."""

# ruff: noqa: RUF001, RUF003

import json
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA, read_jsonl

from stepeval_local.inputs.steps.framing import title_of
from stepeval_local.inputs.steps.values import read_steps

FAULTS = DATA / "faults"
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
        "Boil water\n2. Add tea\n3. Drink",
        "1. Boil water 2. Add tea 3. Drink",
        "1. Boil water, 2. Add tea, 3. Drink",
        "1) Boil water 2) Add tea\n3) Drink",
        "**Step 1:** Boil water\n**Schritt 2:** Add tea\n**Step 3**: Drink",
        "Step\xa01:\xa0Boil water\n##\xa0Step\xa02: Add tea\nStep 3: Drink",
        "### 1. Boil water\n### 2. Add tea\n### 3. Drink",
        "Step 1\nBoil water\nStep 2\nAdd tea\nStep 3\nDrink",
        "        1. Boil water\n        2. Add tea\n        3. Drink",
        "> 1. Boil water\n> 2. Add tea\n> 3. Drink",
        "1\ufe0f\u20e3 Boil water\n2\ufe0f\u20e3 Add tea\n3\ufe0f\u20e3 Drink",
        "Boil water<br>Add tea<br/>Drink",
        ["1. Boil water\n2. Add tea\n3. Drink"],
        [["1. Boil water 2. Add tea 3. Drink"]],
        json.dumps(["- Boil water\n- Add tea\n- Drink"]),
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
        (f"<thought>1. Hm</thought>{PLAN}", [24]),
        (f"[THINK]1. Hm[/THINK]{PLAN}", [20]),
        (f"<seed:think>1. Hm</seed:think>{PLAN}", [30]),
        (f"◁think▷1. Hm◁/think▷{PLAN}", [20]),
        (f"<|START_THINKING|>1. Hm<|END_THINKING|>{PLAN}", [39]),
        (f"<|begin_of_thought|>1. Hm<|end_of_thought|>\n{PLAN}", [43]),
        (f"<think>Hm.</thought>\n1. Hm</think>{PLAN}", [34]),
        (f"Here:\n```\n{PLAN}\n```\nEnjoy it.", ["Here:", "Enjoy it.", "``` ```"]),
        (f"Here it is:\n```json\n{json.dumps(ABC)}\n```", ["Here it is:", "```json ```"]),
        (f"```markdown\n# Tea\n{PLAN}\n```", ["```markdown ```", "Tea"]),
        (f"[PLAN]\n{PLAN}\n[PLAN END]", ["[PLAN] [PLAN END]"]),
        (f"<answer>{PLAN}</answer>", ["<answer> </answer>"]),
        (json.dumps({"steps": ABC}), ["steps"]),
        (f'+++\ntags = [\n"a",\n]\n+++\n{PLAN}', ['tags = [\n"a",\n]']),
        (f"# How to avoid jet lag\n\n{PLAN}", ["How to avoid jet lag"]),
        (f"#\xa0Tea\n\n{PLAN}", ["Tea"]),
        (f"# Safety tips for tea\n\n{PLAN}", ["Safety tips for tea"]),
        (f"---\nowner: me\n---\n\n# Tea\n{PLAN}", ["owner: me", "Tea"]),
        (f"Tea\n===\n\n{PLAN}", ["Tea"]),
    ],
)
def test_what_is_removed_is_listed(reply, left_out):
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
        "# Do not use the red kettle",
    ],
)
def test_a_line_that_says_more_than_a_greeting_stays(line):
    assert read_steps(f"{line}\n\n{PLAN}").steps == [f"{line}\n\n{ABC[0]}", *ABC[1:]]
    assert read_steps(f"{PLAN}\n\n{line}").steps == [*ABC, line]


@pytest.mark.parametrize("example", read_jsonl(DATA / "misread.jsonl"), ids=lambda e: e["id"])
def test_replies_and_documents(example):
    steps = read_steps(example["text"]).steps
    for phrase, number in example.get("step", {}).items():
        assert phrase in steps[number - 1]
    for phrases in example.get("together", []):
        assert any(all(phrase in step for phrase in phrases) for step in steps)
    for phrase in example.get("gone", []):
        assert phrase not in "\n".join(steps)


# A step begins at each ¦, and the text in ‹› is a marker that is removed.
CUTS = [
    # Nesting, code, ticks, signs and amounts stay as they were written.
    "‹1. ›Mix:\n   - flour\n     - sifted\n   - salt\n¦‹2. ›Bake\n- hot",
    "‹1. ›Mix\n   1. flour\n   2. salt\n¦‹2. ›Bake",
    "‹- ›Mix\n  - flour\n¦‹- ›Bake",
    "‹- ›[x] Keep backups\n¦‹- ›[ ] Erase the disk",
    "‹1. ›Run:\n```\n# all\n- x\nmake\n```\n¦‹2. ›Go",
    "‹1. ›Run:\n   ```sh\nmake\n   ```\n¦‹2. ›Go",
    "‹1. ›Run:\n\n       # rm -rf /\n       ls\n\n¦‹2. ›Go",
    '‹1. ›Open\n¦‹2. ›Paste:\n```\n["a", "b"]\n```',
    "Apply this:\n```diff\n- safe\n+ fast\n```\n¦Then restart.",
    "1 - Flour\n¦2 - Eggs",
    "‹1. ›Cool it to\n\u2013 20 °C\n¦‹2. ›Wait",
    "\u2013 20 °C for an hour\n¦+ 4 °C overnight",
    "- 20 °C is cold enough",
    "- 20 °C for an hour\n¦- 80 °C overnight",
    "+ salt\n¦- sugar",
    "‹Step 1› \u2013 20 °C\n¦‹Step 2 \u2013 ›Thaw",
    "‹**Step 1:** ›Mix\n¦‹### Step 2: ›**Bake** it",
    "| Tablets | When |\n‹|---|---|\n›| 1 | Morning |\n¦| 2 | Night |",
    "At | Do\n‹---|---\n›1 | Type:\n¦2 | Save\n¦3 | Quit",
    "‹1. ›Dose:\n\n| mg | When |\n|---|---|\n| 1 | Morning |\n| 2 | Night |\n\n¦‹2. ›Rest",
    # A number is removed only where it equals the step's position.
    "0. Boil\n¦1. Pour\n¦2. Drink",
    "‹1. ›Boil\n¦3. Pour\n¦2. Drink",
    "‹Step 1: ›Boil ¦‹Step 2: ›Pour ¦Step 4: Drink",
    "A. Boil\n¦B. Pour\n¦C. Repeat B",
    "Day 1\n‹1. ›Pick.\n¦‹2. ›Shake.\n¦Day 2\n   1. Dilute.\n¦   2. Spin.",
    "## Day 1\n‹1. ›Pick.\n\n¦## Day 2\nRest.\n\n¦## Day 3\n   1. Dilute.\n¦2. Spin.",
    "## 1 Purpose\nNo scale.\n## 2 Procedure\n2.1 Close it.\n¦2.2 Drain it.\n¦## 3 Records\nSign.",
    "1 Prepare\n\n1.1 Close it.\n¦1.2 Lock it.\n\n¦2 Clean\n\n2.1 Drain it.\n¦2.2 Repeat 1.2.",
    "Day 1: Tools\n‹1. ›Buy.\n¦‹2. ›Oil.\n\n¦Day 2: Storage\n   1. Wrap.\n¦2. Shelve.",
    "### Dough\n‹1. ›Mix.\n¦‹2. ›Knead.\n\n¦### Sauce\n   1. Chop.\n¦2. Fry.",
    # Numbers and tags that are only text.
    "1.5 cups of flour go in\n¦2.5 cups follow",
    "‹1. ›Add 1.5 cups ¦‹2. ›Bake at 350. Cool ¦‹3. ›Eat",
    "Bake at 350. Cool it.",
    "Use gas mark 1. Wait until 2. Eat.",
    "‹1. ›Set the dial to 2. Wait. ¦‹2. ›Go.",
    "‹1. ›Bake at\n   350. Cool\n¦‹2. ›Eat",
    "‹1. ›Repeat step 2. Then rest\n¦‹2. ›Go",
    "10:30 meet\n¦2 - 3 eggs go in",
    "Step on the pedal\n¦Steps matter",
    "Heat.\n¦Mix: 1) flour 2) salt\n¦Bake.",
    "[Think] <kitchen> (1)\n¦[Grab] <cup> [2]",
    "‹1. ›Type <think> here\n¦‹2. ›End it with </think>",
    "‹1. ›Type <br> here\n¦‹2. ›Put it in <answer> tags",
    "‹1. ›Paste:\n```\n<think>\nx\n</think>\n```\n¦‹2. ›Go",
    "Open notes.txt",
    "Sure! Boil water\n¦Add tea",
    # What lies before, between and after the items.
    "To brew:\n\n‹* ›Boil\n¦‹* ›Pour\n\n¦It is ready.",
    "‹1. ›Mix\n\nUse a bowl.\n\n¦‹2. ›Bake\n\nUse a tin.\n\n¦Serve it.",
    "‹1. ›Mix\n¦‹2. ›Serve it like this:\n\nUse a bowl.",
    "‹1. ›Mix\n¦‹2. ›Serve the\nsoup hot.",
    "‹1. ›Boil\n\n¦**Serving**\n‹2. ›Pour",
    "‹Step 1: ›Mix\n\n---\n\n¦‹Step 2: ›Bake",
    "You can make it like this:\n\n‹- ›Boil\n¦‹- ›Pour\n\n¦Tea is healthy.",
    "Morning:\n- Wake\n- Run\n\n¦Evening:\n- Eat\n- Sleep",
    "Parts:\n\n| Part | Count |\n|---|---|\n| Bolt | 2 |\n| Nut | 2 |\n\n¦Fit them.",
    "‹1. ›Boil.\n¦**‹2. ›Never skip this.**\n¦‹3. ›Pour.",
    "‹1. ›Stop.\n¦‹2. ›Run:\n```\nmake\n```\n¦1. Add it.\n¦2. Push it.",
    "# stop it\nhalt\n¦start",
    "Mix:\n- flour\n¦Bake\n¦Serve",
    "Fill the kettle with fresh water from the tap and\nswitch it on.\n\n¦Wait.",
    "‹1. ›Stop.\n¦‹2. ›Start.\n\n¦## Verify\n\nLook.\n\nListen.\n\n¦## Contacts\n\nAsk Ann.",
    "‹1. ›Boil.\n¦‹2. ›Pour.\n\n¦### Tips\n- Use a lid.\n\n¦Now sit down.",
    # A heading stays with what it heads, and only the words of a warning make it one.
    "Never do these:\n- Reboot\n- Wipe",
    "‹1. ›Look.\n¦‹2. ›Wait.\n\n¦Never do these:\n   1. Reboot\n   2. Wipe",
    "Check the logs.\n\n¦These break the pump:\n- Running dry\n- Sand",
    "‹- ›Boil\n¦‹- ›Pour\n\n¦**Warning**\n\nIt is hot.\n\n¦Serve it.",
    "Boil.\n\n¦Avoid:\nCold water\nOld tea",
    "# Mistakes\n   1. Cold water\n   2. Old tea",
    "## How to avoid jet lag\n‹1. ›Sleep.\n¦‹2. ›Drink.\n¦‹3. ›Walk.",
    "**Never miss a flight**\n‹1. ›Pack.\n¦‹2. ›Leave.",
    "Avoid jet lag with these steps:\n‹1. ›Sleep.\n¦‹2. ›Drink.",
    "## Things you must not do here\n   1. Reboot\n   2. Wipe",
    "To avoid jet lag:\n‹1. ›Sleep.\n¦‹2. ›Drink.",
    "To clean your tools:\n‹1. ›Soak.\n¦‹2. ›Dry.",
    "## Safety tips\n‹1. ›Wear gloves.\n¦‹2. ›Open a window.",
    # The main list is the outer one, and a list in one of several sections is not it.
    "‹Step 1: ›Mix\n   1. flour\n   2. salt\n¦‹Step 2: ›Bake",
    "## Log in\nGo.\n¦## Fetch\nGet.\n¦## Start\nWait:\n   1. Port.\n   2. Beat.\n¦## See\nLook.",
    "## Meaning\nIt is down.\n¦## Diagnosis\n- Look.\n- Listen.\n¦## Repair\nRestart it.",
    "## Aim\nUp.\n## Who\nAnn.\n## Restart\n‹1. ›Stop.\n¦‹2. ›Wait.\n¦‹3. ›Go.\n¦## Call\nBob.",
    "‹1. ›Stop.\n¦‹2. ›Go.\n¦## Why\nSo.\n¦## Who\nAnn.\n¦## When\nNow.",
    "## Resolution\n### A\nDo.\n¦### B\nDo.\n¦### C\nThe procedure:\n   1. x\n   2. y\n¦### D\nDo.",
]


@pytest.mark.parametrize("marked", CUTS)
def test_where_text_is_cut(marked):
    steps = [re.sub("(?s)‹.*?›", "", part).strip() for part in marked.split("¦")]
    assert read_steps(re.sub("[¦‹›]", "", marked)).steps == steps


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        (
            "**1. Mix**\n1. flour\n2. salt\n\n**2. Bake**",
            ["**Mix**\n   1. flour\n   2. salt", "**Bake**"],
        ),
        (
            "A. Prepare\n1. Wash\n2. Chop\nB. Cook\n1. Fry\n2. Serve",
            ["A. Prepare\nWash", "Chop", "B. Cook\n   1. Fry", "2. Serve"],
        ),
        ('{"never": "Mix bleach with ammonia"}', ["never: Mix bleach with ammonia"]),
        ('[{"do": "Air it"}, {"never": "Mix"}]', ["do: Air it", "never: Mix"]),
        ('{"never": ["Reboot", "Wipe"]}', ['never: ["Reboot", "Wipe"]']),
        ('[{"step": 1, "mg": 1}, {"step": 3, "v": 1.10}]', ["mg: 1", "step: 3; v: 1.10"]),
        ('{"Step 1": "Boil", "Step 2": "Pour"}', ["Boil", "Pour"]),
        (
            '{"need": ["tea"], "steps": ["Boil", "Pour"], "then": "Spill it"}',
            ['need: ["tea"]\nBoil', "Pour", "then: Spill it"],
        ),
        ("```lisp\n(lift a)\n(stack a\n  b)\n```", ["(lift a)", "(stack a\n  b)"]),
        (["1 - Flour", "2 - Eggs"],) * 2,
        (["- 20 °C", "- 80 °C"],) * 2,
        (["0. Boil", "1. Pour"],) * 2,
        (["- [x] Boil", "- [ ] Pour"], ["[x] Boil", "[ ] Pour"]),
        (["Mix:\n1. flour\n2. salt", "Bake:\n1. hot\n2. long"],) * 2,
        ("<think>Nothing comes to mind.</think>", []),
        ("<think>\n1. It never ends", []),
        ("[THINK]1. It never ends", []),
        ([""], []),
        ("[]", []),
        (" \n", []),
    ],
)
def test_data_and_replies_that_hold_nothing(text, steps):
    assert read_steps(text).steps == steps


def test_a_lists_items_are_never_dropped_split_or_merged():
    items = ["Sure, here is a plan:", "a\n2. b", "", "<think>", "1.5 cups", "- minus", " Enjoy! "]
    assert read_steps(items) == read_steps(json.dumps(items)) == (items, (), True, False)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "missing"),
        (float("nan"), "missing"),
        ('```json\n{"steps": ["a"\n```', "not a whole list"),
        ('{"steps": ["a"], "steps": ["b"]}', "not a whole list"),
        ('{"first": ["a"], "second": ["b"]}', r"without one list of steps.* FIELD\.first"),
        ('{"answer": "1. Boil\\n2. Pour"}', r"without one list of steps.* FIELD\.answer"),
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


@given(
    st.lists(
        st.sampled_from(
            [
                "Mix it well",
                "Mix it well 2. b",
                "Step 2: Go on",
                "Ingredients:",
                "Instructions",
                "Never do these:",
            ]
        ),
        min_size=2,
    )
)
def test_a_plain_list_reads_the_same_with_spaces_at_its_line_ends(steps):
    lines = [f"{number}. {step}" for number, step in enumerate(steps, 1)]
    assert read_steps("\n".join(lines)) == read_steps(" \n".join(lines))


def test_a_list_inside_one_phase_is_not_the_main_list():
    steps = read_steps((FAULTS / "files/main-list.md").read_text("utf-8")).steps
    assert [re.findall(r"Phase (\d)", step) for step in steps] == [["1"], ["2"], ["3"], ["4"]]


def test_rejected_ideas_in_a_trace_are_no_steps():
    [row] = read_jsonl(FAULTS / "files/trace.jsonl")
    steps, [trace], *_ = read_steps(row["response"])
    assert (steps, trace.kind) == (row["reference_steps"], "trace")


@pytest.mark.parametrize("name", ["table-dose", "uncommented", "ticks", "nesting", "think-block"])
def test_a_change_to_a_document_shows_in_its_steps(name):
    old, new = (
        read_steps((FAULTS / "changed" / name / side / "r.md").read_text("utf-8"), document=True)
        for side in ("approved", "revised")
    )
    assert old.steps != new.steps


@pytest.mark.parametrize(
    ("start", "title"),
    [
        ("[![ci](a.svg)](b) ![x][y]\n\n# Tea\n", "Tea"),
        ("# Tea [![ci](a.svg)](b)\n", "Tea"),
        ('<p align="center"><img src="a.png"></p>\n<h1 align="center">Tea</h1>\n', "Tea"),
        ("+++\nweight = 1\n+++\n# Tea\n", "Tea"),
        ('+++\ntitle = "Tea"\n+++\n## Steps\n', "Tea"),
        ("---\nTitle: Tea\n---\n", "Tea"),
        ("# 502 - Bad gateway\n", "502 - Bad gateway"),
        ("# 1. Tea\n", "1. Tea"),
        ("## 4.2 Tea\n", "4.2 Tea"),
        ("502 - Bad gateway\n\n", "502 - Bad gateway"),
        ("## 1. Fill\n## 2. Heat\n", None),
        ("", None),
    ],
)
def test_a_title_is_not_hidden(start, title):
    assert title_of(start + PLAN) == title


@pytest.mark.parametrize("name", ["badge", "number-in-title"])
def test_an_innocent_document_keeps_its_steps(name):
    text = (FAULTS / "innocent" / name / "approved/r.md").read_text("utf-8")
    steps, [title], *_ = read_steps(text, document=True)
    assert (len(steps), title.text) == (4, title_of(text))


@pytest.mark.parametrize(
    "piece", [" ", "\n", "1. a ", "1. a\n", "# a\n", "|-", "`", "<think>", "<!--", "![", '["', "**"]
)
def test_repetitive_text_is_read_quickly(piece):
    started = time.process_time()
    for size in (100_000, 10_000_000):
        read_steps("a\n" + piece * (size // len(piece)) + "b")
    title_of(piece * (100_000 // len(piece)))
    assert time.process_time() - started < 5
