"""The tests' shortcuts through omegaconf and hydra, against the libraries as they are."""

import copy

import pytest
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from omegaconf import MissingMandatoryValue, OmegaConf
from support.building import parse
from support.commands import GTRANS, SCHEDULE
from support.shortcuts import LONG_WAYS

pytestmark = pytest.mark.slow


def observed():
    decoding = options.parse_args_and_arch(options.get_generation_parser(), ["Tom's 1,2", "--bpe", "gtrans"])
    for args in (parse(f"{GTRANS} {SCHEDULE}"), parse("--arch transformer_lm --update-freq 2,3"), decoding):
        yield OmegaConf.to_container(convert_namespace_to_omegaconf(args))

    config = OmegaConf.create({"a": {"list": [1, "${n}"], "none": None, "text": "x${n}", "lost": "???"}, "n": 1})
    twin = copy.deepcopy(config)
    twin.n, twin.a.list[0] = 2, 3
    OmegaConf.set_readonly(twin.a, True)
    for one in (config, twin):
        yield list(one.a.list), one.a.text, one.a.get("none", 4), one.a.get("lost", 5), OmegaConf.is_readonly(one.a)
    with pytest.raises(MissingMandatoryValue):
        yield twin.a.lost


def test_they_change_no_result(monkeypatch):
    quick = list(observed())
    for owner, name, value in LONG_WAYS:
        monkeypatch.setattr(owner, name, value)
    assert quick == list(observed())
