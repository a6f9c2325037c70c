"""The check of what tags hold reads a text a fixed number of times, however many tags it has."""

from gtrans_plugin.inference.checks import enclosures
from gtrans_plugin.text.spans import mark


def nested(depth, words):
    return mark("".join(f'<b id="{level}">{words} ' for level in range(depth)) + "</b>" * depth, [])


def test_nested_elements_are_measured_in_one_pass(monkeypatch):
    measured = []
    monkeypatch.setattr(enclosures, "size_of", lambda text: measured.append(len(text)) or len(text))
    text = nested(300, "Hund")
    assert not list(enclosures.find_faults(text, text, None))
    assert 0 < sum(measured) <= 2 * len(text.text)


def test_sizes_are_those_of_each_element_measured_alone():
    text = mark("<i>一只 <b>狗</b> und <b></b><u>eine Frau</u></i> <b>liest</b>", [])
    sizes = enclosures._element_sizes(text)
    assert len(sizes) == 5
    assert sizes == {one: enclosures._held([one], text) for one in sizes}
