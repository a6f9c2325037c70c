"""Files from released versions must keep opening. Add to `tests/released`; never regenerate what is there."""

from pathlib import Path

import pytest

from gtrans_plugin import Translator

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("checkpoint", sorted(RELEASED.glob("*.pt")), ids=lambda path: path.stem)
def test_a_released_checkpoint_translates_as_it_did(checkpoint):
    sources = (RELEASED / "sources.de").read_text("utf-8").splitlines()
    expected = checkpoint.with_suffix(".en").read_text("utf-8").splitlines()
    assert Translator(RELEASED / "data", checkpoint, cpu=True).translate(sources) == expected
