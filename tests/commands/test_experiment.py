"""`gtrans experiment` from end to end, with real trainings of a few updates."""

import json
import signal

import pytest
import torch
import yaml
from sacrebleu import corpus_chrf
from support.commands import last_weights, refused, run, train
from support.experiments import FLAGS, mock_slurm, with_forked_jobs

from gtrans_plugin import Translator
from gtrans_plugin.text.lines import read_lines

pytestmark = pytest.mark.slow

QUICK = "--beam 1 --max-len-a 0 --max-len-b 6 --no-checks"
PLUGIN = """
import gtrans_plugin
from fairseq.models import ARCH_CONFIG_REGISTRY, register_model_architecture
register_model_architecture("admin", "my_tiny")(ARCH_CONFIG_REGISTRY["admin_tiny"])
"""
KILL_AFTER_A_SAVE = """
import os, signal, gtrans_plugin, fairseq.checkpoint_utils as saving
save = saving.save_checkpoint
def save_and_kill(*args):
    save(*args)
    os.kill(int(open({!r}).read()), signal.SIGKILL)
    signal.pause()  # until the end of the command has ended this job
saving.save_checkpoint = save_and_kill
"""


def design(folder, **values):
    values = {"flags": FLAGS, "updates": 4, "translate": QUICK, "valid_lines": 8} | values
    (file := folder / "grid.yaml").write_text(
        yaml.safe_dump(json.loads(json.dumps(values, default=str)), sort_keys=False)
    )
    return ["gtrans", "experiment", file, "--output", folder / "out", "--gpus", "0"]


def results_in(folder):
    return json.loads((folder / "out/results.json").read_text())


@pytest.mark.usefixtures("plots")
def test_a_grid_is_killed_resumed_tuned_and_reported(data, text, tmp_path):
    """One experiment serves for all, since each training takes a second or two."""
    flags = "--arch gtrans_v2_tiny --save-interval-updates 2 --dropout 0.1"
    systems = {"v2 | 100%": {"flags": flags, "settings": {"lr": ["1e-2", "1e-7"]}, "seeds": [3, 4]}}
    command = [*design(tmp_path, data=data, choose_by="loss", checkpoint="last", systems=systems), "--jobs", "1"]
    first = f"import os; open({str(tmp_path / 'id')!r}, 'w').write(str(os.getpid()))\n"
    killer = with_forked_jobs(tmp_path, KILL_AFTER_A_SAVE.format(str(tmp_path / "id")))
    assert run(command, before=first + killer, check=False).code == -signal.SIGKILL

    done = run(command, before=with_forked_jobs(tmp_path))
    results = results_in(tmp_path)
    (system,) = results["systems"]
    assert system["setting"] == "lr 1e-2" and [(one["seed"], one["updates"]) for one in system["runs"]] == [
        (3, 4),
        (4, 4),
    ]
    resumed, second = (tmp_path / "out/runs" / one["folder"] for one in system["runs"])
    assert "@ 2 updates" in (resumed / "train.log").read_text()
    (loser,) = set((tmp_path / "out/runs").iterdir()) - {resumed, second}
    assert not list(loser.glob("test*"))

    alone = train(
        data, tmp_path / "alone", FLAGS, flags, "--lr 1e-2 --seed 3 --max-update 4", env={"OMP_NUM_THREADS": "1"}
    )
    torch.testing.assert_close(last_weights(resumed), last_weights(tmp_path / "alone"))
    assert system["runs"][0]["valid"]["loss"] == float(alone.logged("valid")[-1]["valid_nll_loss"])
    assert [point["update"] for point in system["runs"][0]["training"]] == [2, 4]
    translator = Translator(data, second / "checkpoint_last.pt", beam=1, max_len_a=0, max_len_b=6, checks=False)
    chrf = corpus_chrf(translator.translate(list(read_lines(text / "test.de"))), [list(read_lines(text / "test.en"))])
    assert results["test"]["systems"][0]["chrF by run"][1] == round(chrf.score, 2)
    assert r"| v2 \| 100% | lr 1e-2 | 2 | 4 |" in (tmp_path / "out/results.md").read_text()
    assert r"v2 \textbar{} 100\% & lr 1e-2 (chosen) &" in (tmp_path / "out/results.tex").read_text()
    assert (tmp_path / "out/curves.png").stat().st_size > 10_000 and "BLEU|nrefs:1" in done.out


def test_a_job_takes_the_steps_of_gtrans_train(text, tmp_path):
    plan = {"layers": 1, "width": 32, "ffn_width": 64, "heads": 2, "vocab_size": 450, "valid_pairs": 10}
    plan |= {"lr": 0.01, "warmup_updates": 20, "max_tokens": 600, "dropout": 0, "rdrop_alpha": 0, "validate_every": 150}
    corpus = {"corpora": text / "train", "valid": text / "valid", "test": text / "test"}
    values = {"source_lang": "de", "target_lang": "en", "plan": plan, "updates": 150, "flags": "--cpu --fp32"}
    run(design(tmp_path, **corpus, **values, translate="", systems={"planned": ""}), before=with_forked_jobs(tmp_path))
    results = results_in(tmp_path)
    (trained,) = results["systems"][0]["runs"]
    record = json.loads((tmp_path / "out/runs" / trained["folder"] / "run.json").read_text())
    assert results["test"]["systems"][0]["BLEU"] == record["tested"]["scores"]["bleu"] > 5
    assert trained["updates"] == 150 and trained["valid"]["loss"] == trained["validation"][-1]["loss"]


def test_a_job_that_slurm_holds_is_found_again_and_one_that_failed_is_named(data, tmp_path):
    pytest.importorskip("submitit")
    env, cluster = mock_slurm(tmp_path / "cluster"), tmp_path / "cluster"
    systems = {"good": "--arch my_tiny", "bad": "--arch admin_tiny --train-subset missing"}
    (plugin := tmp_path / "my_plugin").mkdir()
    (plugin / "__init__.py").write_text(PLUGIN)
    command = [*design(tmp_path, data=data, systems=systems), "--user-dir", plugin, "--cores", "2"]
    command += ["--slurm", "partition=short", "time=30"]
    (cluster / "full").touch()
    dying = "import os, gtrans_plugin.experiment.slurm as slurm; slurm.SlurmPool.ended = lambda _: os._exit(9)"
    assert run(command, env=env, before=dying, check=False).code == 9
    script = (cluster / "script.1").read_text()
    assert all(f"#SBATCH --{one}\n" in script for one in ("partition=short", "time=30", "cpus-per-task=2"))
    assert "gpus" not in script

    # The first job starts once the command has looked for it. The second was lost, and is sent again.
    (cluster / "state.2").write_text("NODE_FAIL\n")
    (cluster / "full").unlink()
    starting = """
import subprocess, gtrans_plugin.experiment.slurm as slurm
ended, slurm.SlurmPool.poll_seconds = slurm.SlurmPool.ended, 0.1
def start_the_first(pool):
    slurm.SlurmPool.ended = ended
    subprocess.run(["node", "1"], stdout=subprocess.DEVNULL)
slurm.SlurmPool.ended = start_the_first
"""
    message = refused(command, env=env, before=starting)
    assert "1 of the runs failed" in message and "bad, seed 1" in message and "missing" in message
    assert len((cluster / "submitted").read_text().splitlines()) == 3
    results = results_in(tmp_path)
    assert [len(one["runs"]) for one in results["systems"]] == [1, 0] and list(results["failed"]) == ["bad, seed 1"]


def test_a_mistyped_flag_is_found_before_anything_is_trained(data, tmp_path):
    command = design(tmp_path, data=data, systems={"a": "--arch admin_tiny", "b": "--arch admin_tiny --swigloo"})
    assert "grid.yaml, b, seed 1: unrecognized arguments: --swigloo; did you mean --swiglu?" in refused(command)
    assert not (tmp_path / "out").exists()
