"""The extra training pairs that teach a model to copy placeholders."""

from gtrans_plugin.corpus.placeholder_examples import PlaceholderExamples
from gtrans_plugin.text.lines import read_aligned
from gtrans_plugin.text.placeholders import PLACEHOLDER


def test_lessons_mark_words_that_translate_each_other(text):
    pairs = list(read_aligned(text / "train.de", text / "train.en"))
    names = [
        (f"{source} Zoe{n} Rex{n % 40}", f"Dog{n % 40} {target} Zoe{n}")
        for n, (source, target) in enumerate(pairs[:400])
    ]
    lessons = PlaceholderExamples()
    assert list(lessons.watch(names)) == names
    taught = list(lessons)
    assert len(taught) == 40
    for source, target in taught:
        assert sorted(PLACEHOLDER.findall(source)) == sorted(PLACEHOLDER.findall(target)) != []
        assert ("Zoe" in source, "Rex" in source) == ("Zoe" in target, "Dog" in target)
    assert any("Rex" not in source for source, _ in taught) and any("Zoe" not in source for source, _ in taught)
