"""The start-up hook, in fresh interpreters."""

import os
import subprocess
import sys

import pytest
import torch
from support.commands import ROOT, run

pytestmark = pytest.mark.slow


def python(code, cwd, **env):
    return subprocess.run([sys.executable, "-c", code], cwd=cwd, env=os.environ | env, capture_output=True, text=True)


def test_it_does_nothing_until_fairseq_is_imported(tmp_path):
    code = "import sys; print([name for name in sys.modules if name.startswith(('gtrans', 'torch', 'fairseq'))])"
    assert python(code, tmp_path).stdout == "['gtrans_startup']\n"


@pytest.mark.environment
def test_fairseq_imports_and_what_was_borrowed_is_given_back(tmp_path):
    code = """
import dataclasses, importlib.machinery, sys, torch
def state():
    return (
        dataclasses._process_class, torch.load, getattr(torch.jit, "script", None),
        hasattr(importlib.machinery.FileFinder, "find_module"), sys.modules.get("typing.io"),
    )
def warns(function):
    raise FutureWarning("torch.jit.script is deprecated")
if hasattr(torch.jit, "script"):
    torch.jit.script = warns
before = state()
import fairseq_cli.hydra_train  # imports hydra first
assert state() == before
assert "gtrans_plugin" not in sys.modules
print(sys.modules["fairseq"].__version__)
"""
    result = python(code, tmp_path)
    assert result.stdout == "0.12.2\n", result.stderr


@pytest.mark.skipif(sys.version_info < (3, 11), reason="fairseq imports unaided before Python 3.11")
def test_the_switch_turns_it_off(tmp_path):
    assert "mutable default" in python("import fairseq", tmp_path, GTRANS_NO_COMPAT="1").stderr


@pytest.mark.environment
def test_fairseq_still_refuses_a_checkpoint_that_holds_code(data, tmp_path):
    torch.save({"model": os.getcwd}, tmp_path / "code.pt")
    result = run("fairseq-generate", data, "--path", tmp_path / "code.pt", check=False)
    assert result.code != 0 and "Weights only load failed" in result.err


def test_user_dir_prints_the_package():
    assert run("gtrans user-dir").out == f"{ROOT / 'gtrans_plugin'}\n"
