from dataclasses import replace

import pytest
from support import JUDGE, json_of, made_up, run, write_results, write_run

from stepeval_local import InputError, compare

PASSES = {"weak": 2, "strong": 20, "middling": 10}


def verdicts(name):
    return ["pass"] * PASSES[name] + ["fail"] * (20 - PASSES[name])


def test_two_generators_are_paired_by_goal():
    a = write_run("a.jsonl", ["fail"] * 7 + ["pass"] * 3 + ["error", "pass"], "weak")
    b = write_run("b.jsonl", ["pass"] * 11, "strong")
    found = json_of("compare", a, b, status=3)
    assert found["kind"] == "generators"
    assert (found["vpr"]["goals"], found["vpr"]["difference"]) == (10, 0.7)
    assert found["vpr"]["p_value"] == pytest.approx(2 / 2**7)
    assert found["unpaired_a"] == {
        "errors": 1,
        "missing": 0,
        "no_partner": 1,
        "no_partner_ids": [12],
    }
    assert "B - A = +70.0 points" in run("compare", a, b, status=3).stdout


def test_two_judges_give_agreement_and_the_cases_that_flipped():
    other = replace(JUDGE, fingerprint="8" * 64)
    a = write_run("a.jsonl", ["pass", "pass", "fail", "fail"])
    b = write_run("b.jsonl", ["pass", "fail", "fail", "fail"], judge=other)
    found = json_of("compare", a, b)
    assert (found["kind"], found["agreement"]["agreement"]) == ("judges", 0.75)
    assert found["flipped"] == [{"id": 2, "goal": "goal 2", "a": "no_failure", "b": "has_failure"}]
    assert "no_failure -> has_failure  2" in run("compare", a, b).stdout
    confounded = write_run("c.jsonl", ["pass"] * 4, "another generator", judge=other)
    assert "both their judge and their cases" in run("compare", a, confounded, status=2).stderr


def test_any_number_of_runs_are_ranked_with_holms_correction():
    files = [write_run(f"{name}.jsonl", verdicts(name), name) for name in PASSES]
    found = json_of("compare", *files)
    assert [(p["rank"], p["name"]) for p in found["ranking"]] == [
        (1, "strong"),
        (2, "middling"),
        (3, "weak"),
    ]
    assert [(p["a"], p["b"], p["difference"], p["p_holm"] / p["p"]) for p in found["pairs"]] == [
        ("weak", "strong", 0.9, 3),
        ("weak", "middling", 0.4, 1),
        ("strong", "middling", -0.5, 2),
    ]
    assert found["pairs"][0]["ci95"] == json_of("compare", *files[:2])["vpr"]["ci95"]
    assert "|strong|middling|20|-50.0|" in run("compare", *files).stdout.replace(" ", "")
    against = compare(*files, baseline="middling").pairs
    assert [(pair.a, pair.b) for pair in against] == [("middling", "weak"), ("middling", "strong")]
    with pytest.raises(InputError, match="They are: weak, strong, middling"):
        compare(*files, baseline="best")


def test_one_run_is_compared_by_a_field():
    rows = [(name, goal, v) for name in PASSES for goal, v in enumerate(verdicts(name))]
    results = [
        made_up(verdict, f"goal {goal}", row, 61, metadata={"generator": name})
        for row, (name, goal, verdict) in enumerate(rows, 1)
    ]
    file = write_results("all.jsonl", results)
    assert "UNFINISHED" in run("compare", file, "--by", "generator", status=3).stdout
    assert [pair.difference for pair in compare(file, by="generator").pairs] == [0.5, -0.4, -0.9]
    assert "--by FIELD" in run("compare", file, status=2).stderr


def test_across_judges_only_a_generator_and_itself_are_compared():
    def results(judge):
        """The two generators have the same plans for half of the goals."""
        return [
            made_up(
                "pass" if goal < passes else "fail",
                f"goal {goal}",
                8 * number + goal + 1,
                16,
                candidate=["same"] if goal < 4 else [name],
                metadata={"generator": name},
                judge=judge,
            )
            for number, (name, passes) in enumerate([("weak", 5), ("strong", 7)])
            for goal in range(8)
        ]

    q4 = write_results("q4", results(JUDGE))
    q8 = write_results("q8", results(replace(JUDGE, fingerprint="8" * 64)))
    found = compare(q4, q8, by="generator")
    assert {(pair.a, pair.b): pair.difference for pair in found.pairs} == {
        ("q4 / strong", "q4 / weak"): -0.25,
        ("q4 / strong", "q8 / strong"): 0,
        ("q4 / weak", "q8 / weak"): 0,
        ("q8 / strong", "q8 / weak"): -0.25,
    }
    assert "Left out: 2 pairs" in str(found)
