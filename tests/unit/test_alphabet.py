"""A starting model of any family gains characters, and keeps what it knows."""

import pytest

from gtrans_plugin import Scorer
from gtrans_plugin.export.folder import export_folder
from gtrans_plugin.store.vocabulary import load_codec
from gtrans_plugin.training.alphabet import add_characters

LANGUAGES = ("de", "en")


@pytest.mark.parametrize("name", ["gtrans", "admin", "bytenet", "gru", "bart_translation"])
def test_new_characters_can_be_written_and_old_text_scores_as_before(name, released, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    export_folder(released / "data", released / f"{name}.pt", old)
    assert add_characters(old, LANGUAGES, "Der Hund.", new) == [] and not new.exists()
    assert add_characters(old, LANGUAGES, "Der Ω€😀", new) == ["Ω", "€", "😀"]

    before, after = (load_codec(folder, "en") for folder in (old, new))
    assert after.decode(after.encode(["The Ωs 😀€"])[0]) == "The Ωs 😀€"
    pair = ["The dog sees a cat."], ["Der Hund sieht eine Katze."]
    assert after.encode(pair[0]) == before.encode(pair[0])
    assert Scorer(new, new / "model.pt").log_probs(*pair) == pytest.approx(Scorer(old).log_probs(*pair), rel=0.01)
