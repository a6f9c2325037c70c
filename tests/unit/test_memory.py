"""Approved translations take the place of the model's."""

from dataclasses import fields

import pytest
from support.stand_ins import lines_for

from gtrans_plugin.inference.memory import OTHER_CONTEXT, Memory, RememberingSentences

PAIRS = [
    *[("Ein Hund läuft.", "Some dog runs."), *[("Ein Hund läuft.", "Rex is running.")] * 2],
    ("Eine Frau liest. Ein Hund läuft.", "She reads while he runs."),
    ("1. Buch", "Book I"),
    ("Ein Buch\nund ein Hund", "One book\nand one dog\n"),
    ("Hund %s mit %d.", "%2$d with %1$s."),
    ("17", "seventeen"),
    ("Frau", ""),
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ein Hund läuft.", "Rex is running."),
        ("  - Ein  Hund la\u0308uft. \n", "  - Rex is running. \n"),
        ("Eine Frau sieht. Ein Hund läuft.\nHund", "A woman sees. Rex is running.\nDog"),
        ("Eine Frau liest. Ein Hund läuft. Ein Hund läuft.", "She reads while he runs. Rex is running."),
        ("Eine Frau liest.\nEin Hund läuft.", "A woman reads.\nRex is running."),
        ("<b>Ein Hund läuft.</b>", "<b>Rex is running.</b>"),
        (" 1. Buch", " Book I"),
        ("Ein Buch\nund ein Hund\n", "One book\nand one dog\n"),
        ("Ein Buch und ein Hund", "One book and one dog"),
        ("Hund %s mit %d.", "%2$d with %1$s."),
        ("Frau %s liest. Hund %s mit %d.", "Woman %s reads. Dog %s with %d."),
        ("17", "seventeen"),
        ("Ein Hund läuft!", "A dog runs!"),
        ("Frau", "Woman"),
    ],
)
def test_a_source_that_matches_exactly_gets_its_approved_translation(text, expected):
    lines = lines_for()
    own = {item.name: getattr(lines.sentences, item.name) for item in fields(lines.sentences)}
    lines.sentences = RememberingSentences(**own, memory=Memory(PAIRS))
    assert next(lines.translate([text], 10, int))[0].text == expected


def test_a_sentence_that_was_approved_only_in_a_context_is_doubted():
    lines = lines_for()
    own = {item.name: getattr(lines.sentences, item.name) for item in fields(lines.sentences)}
    lines.sentences = RememberingSentences(**own, memory=Memory([("Hund", "Hound", "hunt")]))
    (found,), (empty,) = lines.translate(["Hund", ""], 10, int)
    assert (found.text, found.reasons, empty.reasons) == ("Hound", [OTHER_CONTEXT], [])
