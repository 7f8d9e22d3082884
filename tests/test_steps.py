import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepeval_local.datasets.steps import read_steps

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
    ],
)
def test_ways_of_writing_steps(value):
    assert read_steps(value) == (ABC, False)


@pytest.mark.parametrize(
    "reply",
    [
        "Sure, here is a plan:\n\n1. Boil water\n2. Add tea\n3. Drink\n\nEnjoy your tea!",
        "Sure! Steps: 1. Boil water 2. Add tea 3. Drink",
        "<think>\n1. Hm\n2. Well\n</think>\n\n1. Boil water\n2. Add tea\n3. Drink",
        "1. The opening tag was in the prompt\n</think>\nBoil water\nAdd tea\nDrink",
        "Here are the steps:\nBoil water\nAdd tea\nDrink\nLet me know if you need more!",
        "To make tea, do this.\n\n* Boil water\n* Add tea\n* Drink\n\nThe tea is ready.",
        "You need:\n- a kettle\n- tea\n\n1. Boil water\n2. Add tea\n\n**Serving**\n3. Drink",
        "Hm.\n1. heat\nDone.</think>1. Boil water\n2. Add tea\n3. Drink",
        "To make tea, follow these steps:\nBoil water\nAdd tea\nDrink",
        "Sure! Boil water\nAdd tea\nDrink",
        "Here:\n```\n1. Boil water\n2. Add tea\n3. Drink\n```\nEnjoy it.",
        "[PLAN]\n1. Boil water\n2. Add tea\n3. Drink\n[PLAN END]",
        f"Here it is:\n```json\n{json.dumps(ABC)}\n```",
    ],
)
def test_text_around_a_list_is_left_out_and_that_is_said(reply):
    assert read_steps(reply) == (ABC, True)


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
        ("<think>Nothing comes to mind.</think>", []),
        ("<think>\n1. It never ends", []),
        ("[]", []),
    ],
)
def test_what_is_and_is_not_a_step(text, steps):
    assert read_steps(text).steps == steps


def test_a_lists_items_are_never_dropped_split_or_merged():
    items = ["Sure, here is a plan:", "a\n2. b", "", "<think>", "1.5 cups", "- minus", " Enjoy! "]
    assert read_steps(items) == read_steps(json.dumps(items)) == (items, False)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "missing"),
        (float("nan"), "missing"),
        (" \n", "empty"),
        ('```json\n{"steps": ["a"]}\n```', "not a whole list"),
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
    assert read_steps(write(steps)) == (steps, False)
