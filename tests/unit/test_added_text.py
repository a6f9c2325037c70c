"""The files of `--source-text` and `--monolingual` are cleaned as a corpus is."""

from collections import Counter
from itertools import product
from types import SimpleNamespace

import pytest

from gtrans_plugin.training.layout import Layout
from gtrans_plugin.training.monolingual import AddedText, HeldOut
from gtrans_plugin.training.settings import Settings
from gtrans_plugin.training.verdict import FailureError

WHO = [("Der Mann", "The man"), ("Die Frau", "The woman"), ("Das Mädchen", "The girl"), ("Ein Lehrer", "A teacher")]
DOES = [("wartet", "waits"), ("schläft", "sleeps"), ("arbeitet", "works"), ("läuft", "runs")]
WHERE = [("auf der Straße", "in the street"), ("hinter dem Haus", "behind the house"), ("im Garten", "in the garden")]
PAIRS = [[f"{' '.join(side)}." for side in zip(*parts, strict=True)] for parts in product(WHO, DOES, WHERE)]
GERMAN, ENGLISH = "Über die Brücke fährt später ein Zug.", "The government has published the results of this survey."


@pytest.fixture
def added(tmp_path):
    layout = Layout(tmp_path, ("de", "en"))
    layout.text.mkdir()
    for split, pairs in (("train", PAIRS[2:]), ("valid", PAIRS[:1]), ("test", PAIRS[1:2])):
        for path, side in zip(layout.files(split), zip(*pairs, strict=True), strict=True):
            path.write_text("".join(f"{line}\n" for line in side), "utf-8")

    def read(lines, setting="source_text", **settings):
        (path := tmp_path / "added").write_text("".join(f"{line}\r\n" for line in lines), "utf-8-sig")
        settings = Settings(["corpus"], "de", "en", **{setting: str(path)}, **settings)
        text, counts = AddedText(SimpleNamespace(settings=settings, layout=layout)), Counter()
        return text, list(text.usable_lines(HeldOut(layout), lambda _: None, counts)), counts

    return read


def test_damage_is_repaired_or_its_line_is_left_out(added):
    garbled = GERMAN.encode().decode("cp1252")
    leak = PAIRS[0][0].encode().decode("cp1252")
    sound = [garbled, "\tSalz &amp; Pfeffer stehen bereit.", "Wer kommt? Und wann?"]
    text, lines, counts = added(
        [*sound, "", leak, GERMAN, "Das M\ufffddchen l\ufffduft.", f"Guten Tag\t{ENGLISH}", ENGLISH]
    )
    assert lines == [GERMAN, "Salz & Pfeffer stehen bereit.", "Wer kommt? Und wann?"]
    faults = ["in the validation or test set", "repeated", "with lost characters", "with several columns"]
    assert counts == dict.fromkeys([*faults, "in another language"], 1) and text.count() == 8
    text.require_sound()


@pytest.mark.parametrize(
    ("setting", "own", "other"), [("source_text", GERMAN, ENGLISH), ("monolingual", ENGLISH, GERMAN)]
)
def test_a_file_in_the_other_language_is_refused_unless_it_is_trusted(added, setting, own, other):
    assert added([own, other], setting)[1] == [own]
    with pytest.raises(FailureError, match=f"--{setting.replace('_', '-')} .*added.*1 in another language"):
        added([other], setting)[0].require_sound()
    assert added([other], setting, trust_corpus=True)[1] == [other]
