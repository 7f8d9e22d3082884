"""Word files: their text as Word shows it, the changes that it leaves out, and limits."""

import json
import random
import shutil
import zipfile

import pytest
from documents import BODY, FAULTS, edit_part, elements, gate, png, put, run_of, save, word
from docx.shared import RGBColor
from support import limited, run

from stepeval_local import InputError
from stepeval_local.inputs.documents.document import read_document


def steps_of(path):
    [case], _ = gate(path, path, goal="A goal")
    return case.candidate_steps


def text_of(document):
    return read_document(save(document, "read.docx")).text


def field(code, result=None, form=""):
    def mark(kind, inside=""):
        return f'<w:r><w:fldChar w:fldCharType="{kind}">{inside}</w:fldChar></w:r>'

    code = code if code.startswith("<") else f"<w:r><w:instrText>{code}</w:instrText></w:r>"
    shown = "" if result is None else mark("separate") + run_of(result)
    return mark("begin", form and f"<w:ffData>{form}</w:ffData>") + code + shown + mark("end")


def math(kind, **parts):
    inside = (f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>" for name, text in parts.items())
    return f"<m:oMath><m:{kind}>{''.join(inside)}</m:{kind}></m:oMath>"


def test_the_symbol_font_tracked_changes_and_strict_files():
    files = FAULTS / "files"
    assert steps_of(files / "symbol-font.docx") == [
        "Aliquot 50 \u00b5l per tube.",
        "Freeze at \u221220 \u00b0C.",
    ]
    assert steps_of(files / "tracked.docx") == [
        "Do not open the door while it is hot.",
        "Read the gauge.",
        "Repeat step 2 until it shows zero.",
    ]
    assert steps_of(files / "strict.docx") == ["Fill the can.", "Pour at the roots."]


def test_labels_are_those_that_word_shows():
    outline = steps_of(FAULTS / "files" / "outline-numbers.docx")
    assert outline[-4].endswith("3.1 Close the inlet.")
    assert outline[-3:] == [
        "3.2 Drain the tank.",
        "3.3 Rinse the walls.",
        "3.4 Repeat 3.2 and 3.3 twice.",
    ]
    days = steps_of(FAULTS / "files" / "days.docx")
    assert len(days) == 6
    assert days[2].split() == ["Day", "2", "1.", "Dilute", "the", "culture."]


@pytest.mark.parametrize(
    ("form", "pattern", "start", "labels"),
    [
        ("lowerLetter", "(%1)", 26, ["(z)", "(aa)"]),
        ("upperRoman", "%1.", 8, ["VIII.", "IX."]),
        ("decimalZero", "Step %1:", 9, ["Step 09:", "Step 10:"]),
        ("bullet", "\u2610", 1, ["- \u2610", "- \u2610"]),
    ],
)
def test_forms_of_labels(form, pattern, start, labels):
    document = word([])
    level = f'<w:start w:val="{start}"/><w:numFmt w:val="{form}"/><w:lvlText w:val="{pattern}"/>'
    document.part.numbering_part.element.extend(
        elements(
            f'<w:abstractNum w:abstractNumId="99"><w:lvl w:ilvl="0">{level}</w:lvl></w:abstractNum>'
            '<w:num w:numId="99"><w:abstractNumId w:val="99"/></w:num>'
        )
    )
    for _ in labels:
        listed = '<w:pPr><w:numPr><w:numId w:val="99"/></w:numPr></w:pPr>'
        document.add_paragraph()._p.extend(elements(listed + run_of("Go.")))
    assert text_of(document).split("\n\n")[1:] == [f"{label} Go." for label in labels]


def test_lists_tables_and_pictures():
    document = word(["Drain the node."])
    document.add_paragraph("Wait for the pods.", "List Bullet 2")
    document.add_paragraph("Reboot.", "List Number")
    cells = (cell for row in document.add_table(2, 2).rows for cell in row.cells)
    for cell, text in zip(cells, ["Host", "Port", "a|b", "80\n443"], strict=True):
        cell.text = text
    document.add_picture(png(0))._inline.docPr.set("descr", "The red switch")
    assert text_of(document).split("\n\n") == [
        "# Drain it",
        "1. Drain the node.",
        "    - Wait for the pods.",
        "2. Reboot.",
        "| Host | Port |\n| --- | --- |\n| a\\|b | 80<br>443 |",
        "![The red switch](picture)",
    ]


INLINE = {
    "~~back up~~": run_of("back ", "<w:strike/>") + run_of("up", "<w:dstrike/>"),
    "back up": run_of("back up", '<w:strike w:val="0"/>'),
    "[hidden: back up]": run_of("back up", "<w:vanish/>"),
    "10^3": run_of("10") + run_of("3", '<w:vertAlign w:val="superscript"/>'),
    "\u00b5L": '<w:r><w:sym w:font="Symbol" w:char="F06D"/><w:t>L</w:t></w:r>',
    "\u0394\u2264": run_of("D\uf0a3", '<w:rFonts w:ascii="Symbol" w:hAnsi="Symbol"/>'),
    "\u2611": '<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>',
    "this (file:///wipe)": f'<w:hyperlink r:id="ADDRESS">{run_of("this")}</w:hyperlink>',
    "that (file:///keep)": field('HYPERLINK "file:///keep"', "that"),
    "step 4": run_of("step ") + field(r"REF _Ref1 \r \h", "4"),
    "yes": field("<w:r><w:instrText>IF </w:instrText></w:r>" + field("REF dose", "5"), "yes"),
    "\u2612": field("FORMCHECKBOX", form="<w:checkBox><w:checked/></w:checkBox>"),
    "OPEN": f"<w:sdt><w:sdtPr/><w:sdtContent>{run_of('OPEN')}</w:sdtContent></w:sdt>",
    "1 1/2": run_of("1") + math("f", num="1", den="2"),
    "x^(n+1)": math("sSup", e="x", sup="n+1"),
    "\u221a2": math("rad", deg="", e="2"),
    "twice": f"<w:del>{run_of('never')}</w:del><w:ins>{run_of('twice')}</w:ins>",
    "here": f"<w:moveFrom>{run_of('there')}</w:moveFrom><w:moveTo>{run_of('here')}</w:moveTo>",
}


@pytest.mark.parametrize(("read", "xml"), INLINE.items(), ids=range(len(INLINE)))
def test_text_is_read_as_word_shows_it(read, xml):
    document = word(["Do "])
    link = document.part.relate_to("file:///wipe", "hyperlink", is_external=True)
    document.paragraphs[-1]._p.extend(elements(xml.replace("ADDRESS", link)))
    assert text_of(document) == f"# Drain it\n\n1. Do {read}"


def test_a_logo_does_not_hide_the_title():
    for side in ("old", "new"):
        document = word([f"Use the {side} pump."])
        document.paragraphs[0].insert_paragraph_before().add_run().add_picture(png(0))
        save(document, f"{side}/a.docx")
    [case], reviews = gate()
    assert (case.goal, reviews) == ("Drain it", [])


def with_everything(shade=0, last_step="Open the tank."):
    document = word(["Close the inlet valve.", last_step])
    document.sections[0].header.paragraphs[0].text = "DANGER"
    document.add_picture(png(shade))
    document.add_table(1, 2).cell(0, 0).text = "Dose"
    return document


def whiten(text):
    text.font.color.rgb = RGBColor(255, 255, 255)


UNSEEN = {
    'a page header, from "DANGER" to nothing': lambda d: d.sections[0].header.paragraphs[0].clear(),
    "a page footer": lambda d: d.sections[0].footer.add_paragraph("Obsolete"),
    "a comment": lambda d: d.add_comment(d.paragraphs[1].runs, "Skip this."),
    'the formatting of "Close the inlet valve."': lambda d: whiten(d.paragraphs[1].runs[0]),
    'the formatting of "Open the': lambda d: whiten(d.paragraphs[2].runs[0]),
    'the style "ListNumber"': lambda d: whiten(d.styles["List Number"]),
    'the formatting of "| Dose |"': lambda d: setattr(d.tables[0], "style", "Light Shading"),
    "a picture": lambda d: setattr(d.inline_shapes[0], "width", 1),
    'an element of the kind "novelty"': lambda d: d.paragraphs[1]._p.extend(
        elements("<w:novelty/>")
    ),
}


@pytest.mark.parametrize("last_step", ["Open the tank.", "Open the lid."])
@pytest.mark.parametrize("named", UNSEEN)
def test_what_the_text_does_not_show_needs_review_whatever_else_changed(named, last_step):
    save(with_everything(), "old/a.docx")
    revised = with_everything(last_step=last_step)
    UNSEEN[named](revised)
    save(revised, "new/a.docx")
    judged, [message] = gate()
    assert len(judged) == ("lid" in last_step)
    assert named in message


@pytest.mark.parametrize("goal", [None, "Drain it"])
def test_another_picture_needs_review(goal):
    paths = [save(with_everything(shade), f"{shade}.docx") for shade in (0, 255)]
    assert gate(*paths, goal)[1] == ["The judge cannot be shown the change to a picture."]


def test_a_stroke_through_an_equation_needs_review():
    for side, equation in (("old", math("d", e="1")), ("new", math("borderBox", e="2"))):
        document = word()
        document.paragraphs[-1]._p.extend(elements(equation))
        save(document, f"{side}/a.docx")
    assert "an equation's layout" in gate()[1][0]


def test_an_ordinary_edit_needs_only_the_judge():
    save(with_everything(), "old/a.docx")
    revised = with_everything(last_step="Open a lid.")
    revised.paragraphs[1].insert_paragraph_before("Mind the tank!", "List Number").runs[
        0
    ].bold = True
    revised.paragraphs[2]._p.extend(elements(f'<w:ins w:id="1">{run_of(" Wait.")}</w:ins>'))
    save(revised, "new/a.docx")
    [case], reviews = gate()
    assert case.candidate_steps[1] == "Close the inlet valve. Wait."
    assert not reviews


@pytest.mark.parametrize(
    ("part", "old", "new"),
    [
        (BODY, "<w:p>", '<w:p w:rsidR="00AB12CD">'),
        (BODY, "inlet", 'in</w:t></w:r><w:proofErr w:type="spellStart"/><w:r><w:t>let'),
        (BODY, "<w:r>", '<w:bookmarkStart w:id="0" w:name="_GoBack"/><w:r>'),
        (BODY, "<w:r>", '<w:r><w:rPr><w:lang w:val="en-GB"/></w:rPr><w:lastRenderedPageBreak/>'),
        (BODY, '<wp:docPr id="', '<wp:docPr id="7'),
        ("word/header1.xml", "DANGER", "DAN</w:t></w:r><w:r><w:t>GER"),
        ("word/settings.xml", '<w:decimalSymbol w:val="."/>', '<w:decimalSymbol w:val=","/>'),
        ("docProps/core.xml", "python-docx", "Another author"),
        ("customXml/item9.xml", None, "<properties/>"),
    ],
)
def test_saving_again_is_no_change(part, old, new):
    save(with_everything(), "old/a.docx")
    edit_part(save(with_everything(), "new/a.docx"), part, old, new)
    assert gate() == ([], [])


def test_damage_anywhere_gives_a_message_or_loses_no_text():
    sound, chance = FAULTS / "files" / "tracked.docx", random.Random(0)
    content, outcomes = sound.read_bytes(), set()
    for _ in range(30):
        at = chance.randrange(len(content))
        rest = content[at + 8 :] if chance.random() < 0.9 else b""
        try:
            outcomes.add(read_document(put("a.docx", content[:at] + b"damaged!" + rest)).text)
        except InputError as error:
            outcomes.add(str(error).partition(" (")[0])
    refusal = "Cannot read a.docx: it is not a readable Word document"
    assert outcomes - {read_document(sound).text} == {refusal}


def dry_run(status):
    files = ["--reference", "old.docx", "--candidate", "new.docx"]
    return run("judge", *files, "--dry-run", "--json", status=status, **limited(DATA=2**29))


@pytest.mark.parametrize(
    ("paragraph", "count", "limit"),
    [
        ("<w:p/>", 300_000, "30,000 paragraphs"),
        ("<w:p><w:r><w:t>Go.</w:t></w:r></w:p>", 300_000, "1,500,000 tags"),
        (f"<w:p>{run_of('Go. ' * 100)}</w:p>", 3000, "1,000,000 characters"),
    ],
    ids=["paragraphs", "tags", "characters"],
)
def test_too_much_text_is_refused(paragraph, count, limit):
    shutil.copy(save(word(), "old.docx"), "new.docx")
    edit_part("new.docx", BODY, "<w:body>", "<w:body>" + paragraph * count)
    assert f"Cannot read new.docx: it has more than {limit}" in dry_run(status=2).stderr


@pytest.mark.slow
def test_a_picture_larger_than_memory_is_compared():
    shutil.copy(save(word(), "old.docx"), "new.docx")
    with (
        zipfile.ZipFile("new.docx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/media/image1.png", "w") as picture,
    ):
        picture.writelines([bytes(2**20)] * 600)
    [review] = json.loads(dry_run(status=3).stdout)["bad_rows"]
    assert "a picture" in review["problem"]
