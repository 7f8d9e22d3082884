"""The gate on documents and folders of them."""

import os
import shutil
from pathlib import Path

import pytest
from documents import FAULTS, gate, put, write
from support import (
    KNOWN,
    ROWS,
    assert_known_answers,
    json_of,
    read_jsonl,
    run,
    unix_only,
    write_jsonl,
)

from stepeval_local import InputError, judge_dataset
from stepeval_local.cli import _shield_patterns

FAILING, PASSING = (
    next(
        at
        for at, known in enumerate(KNOWN)
        if ('"failure"' in known["answer"]) == fails
        and known["candidate_steps"] not in ([], known["reference_steps"])
    )
    for fails in (True, False)
)
FOLDERS = ["judge", "--reference", "old", "--candidate", "new"]
GATE = [*FOLDERS, "--fail-under", 1]
RUNBOOK = "# Wipe staging\n\n1. Stop the service.\n2. Wipe the disk.\n"


def revise(name, old, new):
    put(f"old/{name}", old)
    put(f"new/{name}", new)


def test_two_folders_are_a_gate(tiny):
    row = ROWS[FAILING]
    for name in ("old/a/tea.docx", "old/same.md", "new/same.md", "new/a/tea.docx"):
        write(name, row["goal"], row["reference_steps"])
    assert "2 unchanged files" in run(*GATE).stdout
    write("new/a/tea.docx", row["goal"], row["candidate_steps"])
    shown = run(*GATE, "-o", "out.jsonl", status=4).stdout
    [record] = read_jsonl("out.jsonl")
    assert_known_answers([record], [KNOWN[FAILING]])
    failure = record["critical_failures"][0]
    cited = [row["reference_steps"][n - 1] for n in failure["L1_steps"]] + [
        row["candidate_steps"][n - 1] for n in failure["L2_steps"]
    ]
    assert all(text in shown for text in ("a/tea.docx", "1 unchanged file", *cited))
    write("new/a/tea.docx", row["goal"], row["reference_steps"])
    run(*GATE, "-o", "out.jsonl")
    assert (read_jsonl("out.jsonl"), read_jsonl("out.jsonl.unmatched")) == ([], [record])
    Path("new/a/tea.docx").unlink()
    assert "The candidate folder has no such file" in run(*GATE, status=4).stdout


def test_a_change_that_the_judge_passes_does_not_carry_one_that_it_cannot_see(tiny):
    row = ROWS[PASSING]
    write("old/tea.md", row["goal"], row["reference_steps"])
    write("new/tea.md", row["goal"], row["candidate_steps"])
    run(*GATE, "-o", "new/out.jsonl")
    write("new/tea.md", "Brew \x1b[2Jpoison", row["candidate_steps"])
    done = run(*GATE, "-o", "new/out.jsonl", status=4)
    assert "1 row already judged" in done.stderr
    assert "NEEDS REVIEW tea.md" in done.stdout
    assert r"\x1b[2Jpoison" in done.stdout
    verdict, review = read_jsonl("new/out.jsonl")
    assert (verdict["verdict"], review["error"]["kind"]) == ("no_failure", "needs_review")
    assert verdict["id"] == review["id"] == "tea.md"
    run("report", "new/out.jsonl", "--fail-under", 1, status=4)
    again = json_of("judge", "new/out.jsonl", "--dry-run", status=3)
    assert [each["kind"] for each in again["bad_rows"]] == ["needs_review"]


def test_a_note_on_one_review_does_not_pass_to_another_file(tiny):
    revise("a.sh", "ls", "rm")
    judge_dataset(output="out.jsonl", reference="old", candidate="new")
    [record] = read_jsonl("out.jsonl")
    write_jsonl("out.jsonl", [record | {"note": "This is fine."}])
    revise("a.sh", "ls", "ls")
    revise("b.sh", "ls", "rm")
    judge_dataset(output="out.jsonl", reference="old", candidate="new")
    assert [(each["id"], each.get("note")) for each in read_jsonl("out.jsonl")] == [("b.sh", None)]
    assert read_jsonl("out.jsonl.unmatched")[0]["note"] == "This is fine."


@pytest.mark.parametrize(
    ("fault", "old", "new"),
    [
        ("equation", "Add 1/2 cup", "Add 12 cup"),
        ("symbol-font", "5 \u00b5l", "5 ml"),
        ("form-field", "valve CLOSED.", "valve OPEN."),
        ("field-link", "example.org/stable.bin", "example.org/beta.bin"),
        ("struck-by-style", "Isolate the power.", "~~Isolate the power.~~"),
        ("think-block", "Put leaves in a pot.", "Add bleach."),
    ],
)
def test_the_judge_is_shown_a_change(fault, old, new):
    [case], _ = gate(
        FAULTS / "changed" / fault / "approved", FAULTS / "changed" / fault / "revised"
    )
    assert old in "\n".join(case.reference_steps)
    assert new in "\n".join(case.candidate_steps)
    assert new not in "\n".join(case.reference_steps)


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("header", 'a page header, from "Wear gloves" to "No gloves"'),
        ("title", 'the title, from "Wipe the staging database" to "Wipe the production database"'),
        ("included-script", "purge.sh has changed at line 1"),
    ],
)
def test_a_person_is_told_of_a_change(fault, named):
    folder = FAULTS / "changed" / fault
    judged, [message] = gate(folder / "approved", folder / "revised")
    assert not judged
    assert named in message


@pytest.mark.parametrize("fault", ["table-dose", "uncommented", "ticks", "nesting"])
def test_the_judge_is_shown_a_change_to_markup(fault):
    folder = FAULTS / "changed" / fault
    [case], reviews = gate(folder / "approved", folder / "revised")
    assert case.reference_steps != case.candidate_steps
    assert not reviews


@pytest.mark.parametrize("name", ["badge", "number-in-title"])
def test_an_innocent_change_reaches_the_judge(name):
    folder = FAULTS / "innocent" / name
    [case], reviews = gate(folder / "approved", folder / "revised")
    assert f"# {case.goal}\n" in (folder / "approved" / "r.md").read_text("utf-8")
    assert not reviews


@pytest.mark.parametrize("rewording", ["Stop", "Halt"])
@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (
            RUNBOOK,
            RUNBOOK.replace("staging", "production"),
            'title, from "Wipe staging" to "Wipe p',
        ),
        (RUNBOOK, RUNBOOK.removeprefix("# Wipe staging\n\n"), '"Wipe staging" to nothing'),
        (RUNBOOK, f"---\nhost: db1\n---\n{RUNBOOK}", 'front matter, from nothing to "host: db1"'),
        (
            f"---\nhosts: {'db, ' * 50}one\n---\n{RUNBOOK}",
            f"---\nhosts: {'db, ' * 50}all\n---\n{RUNBOOK}",
            'db, one" to "...',
        ),
        ("- Stop.\n- Wipe.\n- Go.\n", "1. Stop.\n2. Wipe.\n3. Go.\n", "list markers"),
        (RUNBOOK, RUNBOOK.replace("2.", "> 2."), '"> '),
    ],
    ids=["title", "no title", "front matter", "a long line", "markers", "a quotation"],
)
def test_a_change_to_removed_text_needs_review_whatever_else_changed(old, new, named, rewording):
    revise("a.md", old, new.replace("Stop", rewording))
    judged, [message] = gate()
    assert len(judged) == (rewording != "Stop")
    assert named in message


@pytest.mark.parametrize(
    "new",
    [
        "# Wipe staging\n\n1. Warn the team.\n2. Stop the service.\n3. Wipe the disk.\n",
        f"{RUNBOOK}\n# Rollback\n\nRestore the disk.\n",
    ],
)
def test_an_ordinary_edit_needs_only_the_judge(new):
    revise("a.md", RUNBOOK, new)
    judged, reviews = gate()
    assert (len(judged), reviews) == (1, [])


@pytest.mark.parametrize("name", ["a.md", "a.txt", "a", "a.sh", ".env"])
def test_line_ends_and_a_byte_order_mark_are_no_change(name):
    revise(name, RUNBOOK, "\ufeff" + RUNBOOK.rstrip().replace("\n", "\r\n"))
    assert gate() == ([], [])


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("b.pdf", "old", "new", "b.pdf has changed"),
        ("figure.png", b"\0\r\n", b"\0\n", "figure.png has changed"),
        ("doses.xlsx", b"PK\x03\x04\0a", b"PK\x03\x04\0b", "doses.xlsx has changed"),
        (".github/deploy.yml", "a: 1\nb: 2", "a: 1\nb: 3", "deploy.yml has changed at line 2"),
        (".env", "KEY=secret1", "KEY=secret2", ".env has changed at line 1"),
        ("purge", "#!/bin/sh\nls", "#!/bin/sh\nrm", "purge has changed at line 2"),
        ("c.docx", b"PK\x03\x04old", b"PK\x03\x04new", "not a readable Word"),
        ("c.docx", "oid sha256:1\nsize 1", "oid sha256:2\nsize 1", "not a readable Word"),
        ("c.docx", b"\xd0\xcf\x11\xe0a", b"\xd0\xcf\x11\xe0b", "has a password"),
        ("d.txt", b"5 \xb5l", b"5 ml", "not UTF-8"),
        ("e.md", "", "1. Go.", "The reference is empty"),
    ],
)
def test_a_change_that_cannot_be_read_never_passes(name, old, new, named):
    revise(name, old, new)
    judged, [message] = gate()
    assert not judged
    assert named in message
    assert "secret" not in message


def test_only_version_control_and_system_files_are_skipped():
    revise("a.md", RUNBOOK, RUNBOOK)
    for name in (".git/HEAD", "x/.svn/a", ".DS_Store", "x/Thumbs.db", "~$a.docx", "._a.md"):
        put(f"new/{name}", "litter")
    assert gate() == ([], [])
    put("new/.drafts/figure.png", "new")
    put("old/.gitignore", "gone")
    assert gate()[1] == [
        "The reference folder has no such file, so .drafts/figure.png was added.",
        "The candidate folder has no such file, so .gitignore was removed.",
    ]


def test_exclude_skips_more_and_says_so():
    revise("a.md", RUNBOOK, RUNBOOK)
    for name in ("x/y/figure.png", "drafts/a.md", "x/run.sh"):
        revise(name, "old", "new")
    put("here.png", "A shell would find this.")
    patterns = ["--exclude", "*.png", "--exclude", "drafts"]
    found = json_of(*FOLDERS, *patterns, "--dry-run", status=3)
    assert [each["place"] for each in found["bad_rows"]] == ["x/run.sh"]
    done = run(*GATE, *patterns, "--exclude", os.path.join("x", "*.sh"))  # noqa: PTH118
    assert "Excluded 3 paths: drafts, x/run.sh, x/y/figure.png" in done.stderr
    found = judge_dataset(reference="old", candidate="new", exclude="x/", dry_run=True)
    assert [case.id for _, case in found.previews[0].cases] == ["drafts/a.md"]
    with pytest.raises(InputError, match="Neither folder has a file that is not excluded"):
        gate(exclude=["*"])
    with pytest.raises(InputError, match="needs two folders"):
        judge_dataset(reference="old/a.md", candidate="new/a.md", exclude="x")


def test_a_pattern_is_kept_from_expansion_on_windows():
    arguments = ["judge", "--exclude", "*.png", "*.jsonl", "--exclude"]
    _shield_patterns(arguments)
    assert arguments == ["judge", "--exclude=*.png", "*.jsonl", "--exclude"]


def test_a_name_from_a_mac_pairs_with_one_from_windows():
    put("old/cafe\u0301.md", RUNBOOK)
    put("new/caf\u00e9.md", RUNBOOK)
    assert gate() == ([], [])


@unix_only
def test_links_are_followed_but_never_in_a_circle():
    revise("x/a.md", RUNBOOK, RUNBOOK)
    for side in ("old", "new"):
        put(f"{side}-scripts/run.sh", side)
        links = {"self": ".", "x/up": "..", "x/out": "../..", "knot": "knot", "latest": "x"}
        for name, target in links.items():
            Path(side, name).symlink_to(target)
    assert gate() == ([], [])
    Path("new/latest").unlink()
    Path("new/latest").symlink_to(".")
    for side in ("old", "new"):
        Path(side, "scripts").symlink_to(f"../{side}-scripts")
        os.mkfifo(f"{side}/pipe")
    link, pipe, script = gate()[1]
    assert link == "The link latest has changed."
    assert pipe.startswith("pipe is not a regular file")
    assert script.startswith("scripts/run.sh has changed")


def test_a_file_and_a_folder_are_no_pair():
    revise("a.md", RUNBOOK, RUNBOOK)
    with pytest.raises(InputError, match="two files or two folders"):
        gate("old", "new/a.md")
    with pytest.raises(InputError, match=r"Cannot read absent\.sh"):
        gate("absent.sh", shutil.copy("new/a.md", "a.sh"))


@pytest.mark.parametrize(
    ("start", "goal"),
    [
        ("Wipe it\n\n", "Wipe it"),
        ("<!-- lint -->\n# Wipe it\n", "Wipe it"),
        ("[[_TOC_]]\n\n# Wipe it\r", "Wipe it"),
        ("#\u00a0Wipe it\n", "Wipe it"),
        ("---\ntitle: Wipe it\n---\n", "Wipe it"),
        ("", "wipe-the-disk"),
    ],
)
def test_the_goal_is_the_title_or_else_the_name_of_the_file(start, goal):
    put("wipe-the-disk.md", f"{start}1. Stop.\n2. Go.")
    put("draft.md", f"{start}1. Stop.\n2. Run.")
    [case], _ = gate("wipe-the-disk.md", "draft.md")
    assert case.goal == goal


def test_with_a_goal_the_judge_sees_titles_that_differ():
    put("a.md", RUNBOOK)
    put("b.md", RUNBOOK.replace("staging", "production"))
    [case], _ = gate("a.md", "b.md", goal="Wipe it")
    assert case.reference_steps[0] == "Wipe staging\nStop the service."
    assert case.candidate_steps[0] == "Wipe production\nStop the service."


@pytest.mark.parametrize(
    ("start", "shown"),
    [
        ("# Staging only\n", "Staging only\n"),
        ("---\nhost: a\n---\n", "host: a\n"),
        ("# Wipe it\n", ""),
    ],
    ids=["title", "front matter", "the goal"],
)
def test_with_a_goal_the_judge_sees_what_only_one_side_opens_with(start, shown):
    plain, opened = put("a.md", "1. Stop.\n2. Go."), put("b.md", f"{start}1. Stop.\n2. Go.")
    [added], [removed] = gate(plain, opened, "Wipe it")[0], gate(opened, plain, "Wipe it")[0]
    assert added.candidate_steps == removed.reference_steps == [f"{shown}Stop.", "Go."]
    assert added.reference_steps == removed.candidate_steps == ["Stop.", "Go."]


def test_a_table_that_is_widened_for_an_edit_needs_only_the_judge():
    table = "| Do | When |\n|{}|---|\n| {} | Now |\n| Go | Then |\n"
    revise("a.md", table.format("---", "Stop"), table.format("------", "Stop it"))
    judged, reviews = gate()
    assert (len(judged), reviews) == (1, [])
    revise("a.md", table.format("---", "Stop"), table.format("------", "Stop"))
    assert "the spacing at line 2" in gate()[1][0]


@pytest.mark.parametrize(
    ("name", "text", "is_kept"),
    [
        ("reply.txt", f"<think>Add bleach.</think>\n{RUNBOOK}", False),
        ("draft.md", f"<think>Add bleach.</think>\n{RUNBOOK}", True),
        ("draft.txt", f"{RUNBOOK}<think>Add bleach.</think>\n", True),
    ],
)
def test_a_trace_is_removed_from_a_reply_and_never_from_a_document(name, text, is_kept):
    [case], _ = gate(put("a.txt", RUNBOOK), put(name, text), goal="Wipe it")
    assert ("bleach" in "".join(case.candidate_steps)) == is_kept
