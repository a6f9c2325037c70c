"""The package's shape: what is imported when. import-linter holds the order of the layers."""

import re
import subprocess
import sys

import pytest
from support.commands import ROOT

import gtrans_plugin
from gtrans_plugin.compat.table import REPAIRS
from gtrans_plugin.hooks.table import HOOKS


def test_each_function_of_fairseqs_is_wrapped_once_for_each_row():
    import fairseq_cli.generate  # noqa: F401

    rows = [row[:2] for row in (*REPAIRS, *HOOKS)]
    for module, path in rows:
        if module in sys.modules:
            function = sys.modules[module]
            for name in path.split("."):
                function = getattr(function, name)
            wrapped = []
            while hasattr(function, "__wrapped__"):
                wrapped.append("gtrans" in function.__code__.co_filename.rsplit("site-packages", 1)[-1])
                function = function.__wrapped__
            assert sum(wrapped) == rows.count((module, path)), path


def python(code):
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


@pytest.mark.parametrize("command", ["--help", "user-dir", "evaluate LICENSE --reference LICENSE"])
def test_a_light_command_imports_neither_torch_nor_fairseq(command):
    code = f"""
import atexit, sys
atexit.register(lambda: print("heavy:", [name for name in ("torch", "fairseq") if name in sys.modules]))
from gtrans_plugin.cli import main
main({command.split()})
"""
    assert python(code).endswith("heavy: []\n")


ORDERS = [
    "gtrans_plugin, fairseq_cli.generate, fairseq_cli.interactive",
    "fairseq_cli.interactive, fairseq_cli.generate, gtrans_plugin",
    "fairseq, gtrans_plugin.models.vocabulary, fairseq_cli.generate, fairseq_cli.interactive",
    "gtrans_plugin.models.vocabulary, fairseq_cli.generate, fairseq_cli.interactive",
    "gtrans_plugin.compat.table, fairseq_cli.generate, fairseq_cli.interactive",
    "gtrans_plugin.hooks.restarts, fairseq_cli.generate, fairseq_cli.interactive",
]


@pytest.mark.slow
def test_the_order_of_imports_does_not_matter():
    """Each order has a process of its own, forked once torch is imported."""
    code = f"""
import gc, os, torch
gc.disable()
for order in {ORDERS}:
    if os.fork() == 0:
        exec("import " + order)
        from fairseq.models import ARCH_MODEL_REGISTRY
        from fairseq.optim import OPTIMIZER_REGISTRY
        found = [hasattr(one, "__wrapped__") for one in (fairseq_cli.generate._main, fairseq_cli.interactive.main)]
        print("joined:", order, "gtrans_tiny" in ARCH_MODEL_REGISTRY, "muon" in OPTIMIZER_REGISTRY, *found, flush=True)
        os._exit(0)
    assert os.wait()[1] == 0, order
"""
    assert re.findall("joined: (.*)", python(code)) == [f"{order} True True True True" for order in ORDERS]


def test_the_reference_lists_the_public_names():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in gtrans_plugin.__all__ if f"`{name}" not in reference] == []


def test_checkpoints_open_without_fairseq(released):
    code = f"""
import pathlib, sys
from gtrans_plugin.store.checkpoint import model_flags, read_checkpoint
print(model_flags(read_checkpoint(pathlib.Path({str(released / "gru.pt")!r})))["arch"], "fairseq" in sys.modules)
"""
    assert python(code) == "gru_encdec_tiny False\n"
