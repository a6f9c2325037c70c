"""The device policy, with a stand-in for each kind of machine."""

import subprocess
from pathlib import Path

import pytest
import torch

from gtrans_plugin import InputError
from gtrans_plugin.cli import main
from gtrans_plugin.device import Device, torch_device
from gtrans_plugin.training.launch import Training


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Like torch, the stand-in claims bf16 for an old card unless emulation is ruled out."""
    monkeypatch.chdir(tmp_path)

    def become(kind, cards=1):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: "card" in kind)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
        monkeypatch.setattr(
            torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation or "new" in kind
        )
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: kind == "new cpu")

    return become


def chosen(flags):
    """The flags after the number of ranks and of loader workers."""
    return " ".join(Device.find(flags.split()).training_flags(flags.split())[4:])


@pytest.mark.parametrize(
    ("kind", "flags", "training", "decoding"),
    [
        ("new card", "", "--bf16", "--fp16"),
        ("old card", "", "--fp16", "--fp16"),
        ("new card", "--ddp-backend=fully_sharded", "--fp16", "--fp16"),
        ("new card", "--fp16-init-scale 4", "--bf16", "--fp16"),
        *(("new card", f"--{own}", "", "--fp16") for own in ("fp16", "amp", "memory-efficient-fp16")),
        ("new card", "--fp32", "", ""),
        ("new card", "--arch gru_encdec_tiny", "--bf16 --gru-cell torch", "--fp16"),
        ("new card", "--arch gru_encdec_tiny --gru-cell=paper", "--bf16", "--fp16"),
        ("new card", "--arch gru_encdec_tiny -a gtrans_tiny", "--bf16", "--fp16"),
        ("new card", "--arch gru_encdec_tiny --cpu", "", "--cpu"),
        ("new card", "--int8", "", "--cpu"),
        ("new cpu", "--arch gru_encdec_tiny", "--bf16", ""),
        ("new cpu", "--fp32", "", ""),
        ("old cpu", "--distributed-world-size 2", "--distributed-backend gloo", ""),
    ],
)
def test_the_choice(machine, kind, flags, training, decoding):
    machine(kind)
    assert (chosen(flags), " ".join(Device.find(flags.split()).decoding_flags())) == (training, decoding)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--save-dir run", ""),
        ("--restore-file run/checkpoint_last.pt", ""),
        ("--continue-once run/checkpoint_last.pt", ""),
        ("--save-dir run --reset-optimizer", "--bf16"),
        ("--finetune-from-model run/checkpoint_last.pt", "--bf16"),
        ("--save-dir run --checkpoint-suffix=-b", "--bf16 --gru-cell torch"),
    ],
)
def test_what_a_checkpoint_decides_is_left_to_it(machine, flags, expected):
    machine("new card")
    Path("run").mkdir()
    Path("run/checkpoint_last.pt").touch()
    assert chosen(f"--arch gru_encdec_tiny {flags}") == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--amp --fp32", "--fp32 and --amp exclude each other"),
        ("--distributed-world-size 2", "cannot be 2 with 1 GPUs"),
        ("--arch", "expected one argument"),
    ],
)
def test_impossible_flags_are_refused(machine, flags, message):
    machine("new card")
    with pytest.raises(InputError, match=message):
        Device.find(flags.split())


def test_torch_gets_the_gpu_unless_the_cpu_is_asked_for(machine):
    machine("new card")
    assert (torch_device().type, torch_device(cpu=True).type) == ("cuda", "cpu")


@pytest.mark.parametrize(("kind", "cards"), [("new card", 4), ("new cpu", 0)])
def test_a_shell_and_python_start_the_same_training(machine, kind, cards, tmp_path, capsys, monkeypatch):
    machine(kind, cards)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    given = ["--adam-betas", "(0.9, 0.98)", "--wandb-project", "it's $HOME", "--fp32"]
    main(["device", "--", *given])
    show = 'printf "%s\\n" "${LAUNCH[@]}" "${TRAIN_FLAGS[@]}" --; env'
    printed = subprocess.check_output(["bash", "-c", capsys.readouterr().out + show], text=True).splitlines()

    training = Training(tmp_path, tmp_path, given, Device.find(given), user_dir=None)
    command = [Path(word).name for word in training.command() if word not in (str(tmp_path), "--save-dir")]
    assert [*printed[: printed.index("--")], *given[:4]] == command  # stock fairseq gets no --fp32
    assert ("torchrun --standalone --nproc-per-node 4" in " ".join(command)) == (cards == 4)
    assert {f"{name}={value}" for name, value in training.environment.items()} <= set(printed)
    assert ("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE" in training.environment) == (cards == 4)


def test_one_rank_needs_no_torchrun(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name, **_: None if name == "torchrun" else name)
    assert Training(tmp_path, tmp_path, [], Device(is_gpu=False)).command()[0] == "fairseq-train"
