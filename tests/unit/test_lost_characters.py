"""What a tokeniser lacks or folds comes back from the source, or the line is flagged."""

import pytest
from support.stand_ins import codec, result, word_by_word

from gtrans_plugin.documents import declared_target
from gtrans_plugin.text.lines import read_aligned


def test_the_unknown_token_adds_no_space():
    assert codec().decode(codec().encode(["ein naïf Öl und"])[0]) == "ein na⁇f ⁇l und"


def test_a_hypothesis_without_the_unknown_token_is_preferred():
    found = result("Ein Hund läuft.", lambda _: ["A d⁇g runs.", "A dog runs."])
    assert (found.text, found.reasons) == ("A dog runs.", [])


def test_an_unknown_token_that_stays_is_flagged():
    found = result("Ein Hund läuft.", lambda _: "A d⁇g runs.")
    assert found.reasons == ["the model's vocabulary lacks what belongs at ⁇ in “d⁇g”"]


def test_the_source_gives_a_lost_letter_back():
    found = result("Ein Hund sieht Zoë.", lambda _: "A dog sees Zo⁇.", copies=False)
    assert (found.text, found.reasons) == ("A dog sees Zoë.", [])


@pytest.mark.parametrize("placeholders", [False, True])
@pytest.mark.parametrize("words", ["Acme™ und", "20 m² und", "10⁶ und", "H₂O und"])
def test_folded_characters_survive_unflagged(words, placeholders):
    found = result(f"Ein Hund sieht {words} eine Frau.", word_by_word, codec(placeholders, "nfkc"))
    assert (found.text, found.reasons) == (f"A dog sees {word_by_word(f'x {words}')[2:]} a woman.", [])


def test_an_ellipsis_comes_back():
    assert result("Ein Hund läuft…", word_by_word, codec(False, "nfkc")).text == "A dog runs…"


def test_a_folded_word_is_not_mistaken_for_its_plain_twin():
    found = result("Ein Hund sieht 106 Hunde und 10⁶ Hunde.", word_by_word, codec(False, "nfkc"))
    assert found.text.startswith("A dog sees 106 dogs") and found.text.count("10⁶") == 1


def test_a_folded_word_that_the_model_drops_is_copied_and_flagged():
    found = result("Ein Hund sieht Acme™.", lambda _: "A dog sees.", codec(False, "nfkc"))
    assert (found.text, found.reasons) == ("A dog sees Acme™.", ["the model gave “Acme™” no place"])


def test_full_width_marks_and_thai_vowels_are_left_to_the_tokeniser():
    assert not codec(False, "nfkc").folds("\uff0c\uff11 \u0e19\u0e49\u0e33 1.º")


def test_scoring_keeps_the_blank_lines_that_both_files_end_with(tmp_path):
    (tmp_path / "a").write_text("x\n\n")
    (tmp_path / "b").write_text("y\n\n\n")
    assert list(read_aligned(tmp_path / "a", tmp_path / "b", keeps_blank_end=True)) == [("x", "y"), ("", "")]


def test_a_catalogue_names_its_target():
    assert declared_target(b'msgid ""\nmsgstr "Language: de\\n"\n', "po") == "de"
    xliff = b'<xliff version="1.2"><file source-language="en" target-language="fr"><body/></file></xliff>'
    assert (declared_target(xliff, "xliff"), declared_target(b"<p>Hi</p>", "html")) == ("fr", None)
