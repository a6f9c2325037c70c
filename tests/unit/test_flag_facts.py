"""What follows from a model flag's declaration, shown with flags that the package has never heard of."""

from dataclasses import dataclass

import pytest
import torch
from fairseq.models import ARCH_CONFIG_REGISTRY
from omegaconf import OmegaConf
from support.building import parse
from support.commands import run
from support.extra_flags import ExtraConfig

from gtrans_plugin import InputError
from gtrans_plugin.models.config import Config
from gtrans_plugin.models.inheritance import check_overrides, inherited_settings
from gtrans_plugin.models.matching import Identity
from gtrans_plugin.options import SWITCH, flag
from gtrans_plugin.store.checkpoint import read_checkpoint


def state_of(flags):
    return {"cfg": {"model": parse(flags)}, "model": {}, "optimizer_history": []}


@pytest.mark.parametrize(
    ("flags", "differences"),
    [
        ("--undeclared", ["--undeclared (False and True)"]),
        ("--noise 0.5 --hints file --dropout 0.3 --checkpoint-activations", []),
    ],
)
def test_a_flag_defines_the_weights_unless_it_says_otherwise(flags, differences):
    plain, other = (Identity.stored(state_of(f"--arch extra_tiny {one}")) for one in ("", flags))
    assert plain.differences(other) == differences


def test_a_fine_tuning_inherits_all_but_paths_and_idle_flags():
    settings = inherited_settings(state_of("--arch extra_tiny --undeclared --hints file --checkpoint-activations"))
    assert (settings["undeclared"], settings["noise"], settings["encoder_layers"]) == (True, 0, 4)
    assert not {"hints", "detail", "admin_init", "checkpoint_activations"} & settings.keys()


def test_portable_settings_name_no_file():
    config = ExtraConfig(hints="/home/hints", pretrained_encoder="/home/xlmr", pretrained_decoder=True, noise=0.5)
    assert ExtraConfig(**config.portable_settings()) == ExtraConfig(noise=0.5)


def test_a_pretrained_start_refuses_a_flag_that_it_does_not_know():
    with pytest.raises(InputError, match="--pretrained-encoder excludes --undeclared"):
        ExtraConfig(pretrained_encoder="xlmr", undeclared=True)


def test_an_export_takes_any_flag_that_changes_no_prediction(released, tmp_path):
    state, settings = torch.load(released / "admin.pt"), {"noise": 0.5, "hints": "file", "undeclared": True}
    vars(state["cfg"]["model"]).update(settings, arch="extra_tiny", _name="extra_tiny")
    torch.save(state, tmp_path / "extra.pt")
    command = ["gtrans export", released / "data", "--path", tmp_path / "extra.pt", "--format fairseq --output"]
    run(*command, tmp_path / "out", before="import support.extra_flags")
    assert not settings.keys() & vars(read_checkpoint(tmp_path / "out")["cfg"]["model"]).keys()


def test_a_mistyped_fact_is_an_error():
    @dataclass
    class Mistyped(Config):
        switch: bool = flag(False, SWITCH, "a flag", training_onyl=True)

    with pytest.raises(TypeError, match="training_onyl"):
        Mistyped.facts()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("extra_tiny --detail 2", "--detail has no effect with --noise 0"),
        ("gtrans_tiny --decoder-group-type none --group-mix logit", "--group-mix .* --decoder-group-type none"),
        ("gtrans_tiny --decoder-group-layers 4 --softmax-temperature 2", "--softmax-temperature .* a single decoder"),
        ("gtrans_tiny --encoder-group-type dense --encoder-group-layers 2", "--encoder-group-layers .* dense"),
        ("gtrans_v2_tiny --activation-fn gelu", "--activation-fn .* --swiglu"),
        ("gtrans_v2_tiny --fade-in 5", "--fade-in .* no lower groups"),
        ("admin_tiny --residual pre --admin-fixed", "--admin-fixed .* --residual pre"),
        ("bytenet_tiny --recurrent both --kernel-size 5", "--kernel-size .* --recurrent both"),
        ("bytenet_lm_tiny --ngram-rows 9", "--ngram-rows .* --embed-ngrams 1"),
        ("bart_translation_tiny --tune-after 5", "--tune-after .* no --pretrained-bart"),
    ],
)
def test_a_flag_without_effect_is_refused(flags, message):
    with pytest.raises(InputError, match=message):
        parse(f"--arch {flags}")


@pytest.mark.parametrize(
    "flags", ["gtrans_deep --residual post", "bytenet_tiny --recurrent both", "gtrans_v2_tiny --fade-in 0"]
)
def test_a_presets_own_idle_value_and_a_value_that_means_off_are_accepted(flags):
    assert parse(f"--arch {flags}").preset_applied


@pytest.mark.parametrize("start", ["--save-dir {0}", "--restore-file {0}/checkpoint_last.pt"])
def test_a_run_that_began_with_an_idle_flag_resumes_with_it(tmp_path, start):
    state = state_of("--arch gtrans_v2_tiny")
    state["cfg"]["model"].group_mix = "logit"
    torch.save(state, tmp_path / "checkpoint_last.pt")
    flags = f"--arch gtrans_v2_tiny {start.format(tmp_path)}"
    assert parse(f"{flags} --group-mix logit").group_mix == "logit"
    with pytest.raises(InputError, match="--activation-fn has no effect"):
        parse(f"{flags} --activation-fn gelu")


def test_so_does_a_run_of_fairseq_hydra_train(tmp_path):
    saving = {"save_dir": str(tmp_path), "checkpoint_suffix": "", "restore_file": "none", "finetune_from_model": None}
    config = OmegaConf.create({"model": {"group_mix": "probability"}, "checkpoint": saving})
    with pytest.raises(InputError, match="--group-mix has no effect"):
        ARCH_CONFIG_REGISTRY["gtrans_v2_tiny"](config.model)
    torch.save(state_of("--arch gtrans_v2_tiny"), tmp_path / "checkpoint_last.pt")
    ARCH_CONFIG_REGISTRY["gtrans_v2_tiny"](config.model)
    assert config.model.preset_applied


def test_an_override_must_have_an_effect_on_one_of_the_models():
    without_groups, with_groups = state_of("--arch gtrans_v2_tiny"), state_of("--arch gtrans_tiny")
    check_overrides({"group_mix": "logit"}, [without_groups, with_groups])
    with pytest.raises(InputError, match="group_mix has no effect on a model with --decoder-group-type channels"):
        check_overrides({"group_mix": "logit"}, [without_groups])
