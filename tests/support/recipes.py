"""Runs the shell recipes, and checks what they print against the files that they leave."""

import os
import re
import subprocess

import sacrebleu
import torch

from gtrans_plugin import Translator
from gtrans_plugin.store.checkpoint import read_checkpoint
from gtrans_plugin.text.lines import read_lines

from .commands import ROOT, forking_environment, words

EXAMPLES = ROOT / "examples"


def shell(*parts, cwd, **env):
    """Runs bash with `my runs` in `cwd` as the folder of runs. The commands that it starts are forked."""
    settings = {"GTRANS_VENV": str(forking_environment()), "GTRANS_RUNS": str(cwd / "my runs"), **env}
    return subprocess.run(words("bash", *parts), cwd=cwd, env=os.environ | settings, capture_output=True, text=True)


def recipe(name, *arguments, cwd, **env):
    """Runs a recipe that must succeed. Its name is a path from examples/, without `.sh`."""
    result = shell(EXAMPLES / f"{name}.sh", *arguments, cwd=cwd, **env)
    assert result.returncode == 0, result.stderr[-3000:]
    return result


def refusal(name, *arguments, cwd, **env):
    """Runs a recipe that must fail without a traceback, and gives its messages."""
    result = shell(EXAMPLES / f"{name}.sh", *arguments, cwd=cwd, **env)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr[-3000:]
    return result.stderr


def library(script, *arguments, cwd, **env):
    """Runs shell commands after the recipes' library."""
    return shell(["-c", f'source "$0"; use_venv; {script}', EXAMPLES / "lib.sh"], *arguments, cwd=cwd, **env)


def lines(path):
    return list(read_lines(path))


def updates_of(save_dir):
    """Gives the number of updates at each time that the run was saved and started again, and at its end."""
    return [entry["num_updates"] for entry in read_checkpoint(save_dir / "checkpoint_last.pt")["optimizer_history"]]


def assert_score_is_true(result, translations, *references, **options):
    """Checks the BLEU and chrF that were printed for a file against sacreBLEU's own, and returns that BLEU."""
    (printed,) = re.findall(
        rf"^ *([\d.]+) +([\d.]+)  .*{re.escape(translations.name)}\n\n.* words$", result.stdout, re.M
    )
    found, wanted = lines(translations), [lines(path) for path in references]
    bleu = sacrebleu.BLEU(force=True, **options).corpus_score(found, wanted).score
    chrf = sacrebleu.CHRF(lowercase=options.get("lowercase", False)).corpus_score(found, wanted).score
    assert printed == (f"{bleu:.2f}", f"{chrf:.2f}")
    return bleu


def assert_translated(translations, data, checkpoint, sources, **search):
    """A barely trained model scores near 0 whatever goes wrong, so its translations are made again."""
    translator = Translator(data, checkpoint, fp16=torch.cuda.is_available(), **search)
    assert lines(translations) == translator.translate(lines(sources))
