"""A translation tells which of its sentences need review."""

from support.stand_ins import result, word_by_word


def unsure_of_women(text):
    return [(word_by_word(text), -3.0 if "Frau" in text else -0.01)]


def marked(translation):
    return [(translation.text[start:end], reasons) for start, end, reasons in translation.doubts]


def test_only_the_doubtful_sentences_are_marked():
    found = result("Ein Hund läuft. Eine Frau liest.\n\n- Eine Frau liest.\n- Ein Hund läuft.", unsure_of_women)
    assert marked(found) == [("A woman reads.", ["the model is unsure"])] * 2
    assert [doubt.start for doubt in found.doubts] == [12, 30]


def test_a_single_sentence_is_marked_whole_and_a_good_one_not_at_all():
    assert marked(result("Eine Frau liest.", unsure_of_women)) == [("A woman reads.", ["the model is unsure"])]
    assert result("Ein Hund läuft. Ein Hund läuft.", unsure_of_women).doubts == []
