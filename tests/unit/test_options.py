"""Options that are declared once."""

import pytest

from gtrans_plugin import InputError
from gtrans_plugin.cli import parse_arguments
from gtrans_plugin.store.settings import Decoding


@pytest.mark.parametrize("name", ["beam", "max_len_a", "max_len_b"])
def test_a_number_beyond_any_float_is_refused(name):
    with pytest.raises(InputError, match=f"here: {name} must be"):
        Decoding.from_mapping({name: 10**400}, "here")


def test_a_flag_has_only_the_spelling_that_it_declares():
    assert parse_arguments(["train", "--output", "run", "--from", "model"]).from_model == "model"
    with pytest.raises(SystemExit):
        parse_arguments(["train", "--output", "run", "--from-model", "model"])


@pytest.mark.parametrize(("flag", "value"), [("--port", -1), ("--port", 65536), ("--max-bytes", 0), ("--max-queue", 0)])
def test_a_commands_own_numbers_have_bounds(flag, value, capsys):
    with pytest.raises(SystemExit):
        parse_arguments(["serve", "model", flag, str(value)])
    assert f"{flag}: must be a whole number" in capsys.readouterr().err
