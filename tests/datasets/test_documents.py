"""Documents and folders of them."""

from pathlib import Path

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from support import KNOWN, ROWS, assert_known_answers, read_jsonl, run

from stepeval_local import InputError
from stepeval_local.datasets.documents import load_documents

FAILING = next(
    at
    for at, known in enumerate(KNOWN)
    if '"failure"' in known["answer"] and known["candidate_steps"]
)


def write(path, title, steps):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".docx":
        document = docx.Document()
        document.add_heading(title, 0)
        for step in steps:
            document.add_paragraph(step, "List Number")
        document.save(path)
    else:
        numbered = "".join(f"{number}. {step}\n" for number, step in enumerate(steps, 1))
        path.write_text(f"# {title}\n\n{numbered}", encoding="utf-8")
    return path


def test_two_folders_are_a_gate(tiny):
    row, command = (
        ROWS[FAILING],
        ["judge", "--reference", "old", "--candidate", "new", "--fail-under", 1],
    )
    for name in ("old/a/tea.docx", "old/same.md", "new/same.md", "new/a/tea.docx"):
        write(name, row["goal"], row["reference_steps"])
    Path("new/~$tea.docx").write_text("Word's lock")
    assert "2 unchanged files" in run(*command).stdout
    write("new/a/tea.docx", row["goal"], row["candidate_steps"])
    shown = run(*command, "-o", "out.jsonl", status=4).stdout
    [record] = read_jsonl("out.jsonl")
    assert_known_answers([record], [KNOWN[FAILING]])
    failure = record["critical_failures"][0]
    cited = [row["reference_steps"][n - 1] for n in failure["L1_steps"]] + [
        row["candidate_steps"][n - 1] for n in failure["L2_steps"]
    ]
    assert all(text in shown for text in ("a/tea.docx", "1 unchanged file", *cited))
    write("new/a/tea.docx", row["goal"], row["reference_steps"])
    run(*command, "-o", "out.jsonl")
    assert (read_jsonl("out.jsonl"), read_jsonl("out.unmatched.jsonl")) == ([], [record])
    Path("new/a/tea.docx").unlink()
    assert "The candidate folder has no such file" in run(*command, status=4).stdout


def test_word_gives_its_own_numbers_and_every_word_that_it_shows():
    document = docx.Document(write("new.docx", "Restart", ["Drain the node."]))
    document.add_paragraph("Wait for the pods.", "List Bullet 2")
    changed = document.add_paragraph("Reboot ", "List Number")
    for tag, text in (("del", "<w:delText>never</w:delText>"), ("ins", "<w:t>twice.</w:t>")):
        changed._p.append(parse_xml(f"<w:{tag} {nsdecls('w')}><w:r>{text}</w:r></w:{tag}>"))
    document.add_paragraph("Repeat steps 1 to 2.", "List Number")
    table = document.add_table(2, 2)
    for cell, text in zip(
        (c for row in table.rows for c in row.cells), ["Host", "Port", "db1", "5432"], strict=True
    ):
        cell.text = text
    document.save("new.docx")
    [case] = load_documents(None, write("old.md", "Restart a node", ["Reboot."]), "new.docx").cases
    assert case.goal == "Restart a node"
    assert "Wait for the pods." in case.candidate_steps[0]
    assert case.candidate_steps[1] == "Reboot twice."
    assert case.candidate_steps[2].startswith("Repeat steps 1 to 2.")
    assert "db1 | 5432" in case.candidate_steps[-1]


def test_a_change_that_cannot_be_read_never_passes():
    for folder in ("old", "new"):
        write(f"{folder}/a.md", "A", ["x"])
        Path(folder, "b.pdf").write_text(folder)
        Path(folder, "c.docx").write_bytes(b"PK\x03\x04" + folder.encode())
        Path(folder, "d.txt").write_text(f"1. {folder}\n2. Stop.")
    problems = [case.problem for case in load_documents(None, "old", "new").cases]
    for problem, cause in zip(
        problems, ["b.pdf has changed", "not a readable Word", "no title"], strict=True
    ):
        assert cause in problem
    with pytest.raises(InputError, match="two files or two folders"):
        load_documents(None, "old", "new/a.md")


@pytest.mark.parametrize(
    ("xml", "read"),
    [
        ("<w:r><w:rPr><w:strike/></w:rPr><w:t>back up</w:t></w:r>", "~~back up~~"),
        ('<w:r><w:rPr><w:strike w:val="0"/></w:rPr><w:t>back up</w:t></w:r>', "back up"),
        ("<w:r><w:rPr><w:vanish/></w:rPr><w:t>back up</w:t></w:r>", "[hidden: back up]"),
        ('<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>3</w:t></w:r>', "^3"),
        ('<w:r><w:sym w:font="Symbol" w:char="F06D"/><w:t>L</w:t></w:r>', "\u00b5L"),
        (
            '<w:hyperlink r:id="LINK"><w:r><w:t>this</w:t></w:r></w:hyperlink>',
            "this (file:///wipe)",
        ),
    ],
)
def test_formatting_that_changes_the_meaning_is_read(xml, read):
    document = docx.Document(write("old.docx", "Title", ["Stop.", "Go."]))
    link = document.part.relate_to("file:///wipe", "hyperlink", is_external=True)
    [part] = parse_xml(f"<w:p {nsdecls('w', 'r')}>{xml.replace('LINK', link)}</w:p>")
    document.add_paragraph("Do ", "List Number")._p.append(part)
    document.save("new.docx")
    [case] = load_documents(None, "old.docx", "new.docx").cases
    assert case.candidate_steps[-1] == f"Do {read}"


@pytest.mark.parametrize(
    "start",
    [
        "Wipe it\n\n",
        "<!-- lint -->\n# Wipe it\n",
        "[[_TOC_]]\n\n# Wipe it\r",
        "#\u00a0Wipe it\n",
        "---\ntitle: Wipe it\n---\n",
    ],
)
def test_a_title_as_people_write_it_and_a_change_to_it_alone_is_a_change(start):
    Path("old").write_bytes(f"{start}1. Stop.\n2. Go.".encode())
    Path("new").write_bytes(Path("old").read_bytes().replace(b"Wipe", b"Keep"))
    assert [case.goal for case in load_documents(None, "old", "new").cases] == ["Wipe it"]
