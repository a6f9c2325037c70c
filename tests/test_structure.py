"""The package's shape: what imports what, what is imported when, and the names of earlier releases."""

import ast
import inspect
import subprocess
import sys
from importlib import import_module
from importlib.util import resolve_name

import pytest
from commands import ROOT

import gtrans_plugin
from gtrans_plugin.compat.table import REPAIRS

# Each may import those after it.
LAYERS = [
    *("cli", "registration", "training", "inference", "export", "analysis", "checkpoints", "corpus"),
    *("tasks", "criterions", "optim", "models", "compat", "search", "nn", "checkpoints.file", "checkpoints.folder"),
    *("text", "files", "errors", "aliases"),
]


def imports_of(path):
    """The modules that a file imports when it runs."""
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    tree = ast.parse(path.read_text("utf-8"))
    for_types = [node for node in tree.body if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test)]
    tree.body = [node for node in tree.body if node not in for_types]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from [base] if node.module else [f"{base}.{alias.name}" for alias in node.names]


IMPORTS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts[1:]): set(imports_of(path))
    for path in (ROOT / "gtrans_plugin").rglob("*.py")
    if path != ROOT / "gtrans_plugin/__init__.py"
}


def layer(module):
    module = module.removeprefix("gtrans_plugin.")
    return LAYERS.index(module if module in LAYERS else module.partition(".")[0])


def test_imports_run_down_the_layers():
    ours = [
        (module, other) for module, found in IMPORTS.items() for other in found if other.startswith("gtrans_plugin")
    ]
    assert len(ours) > 200
    assert [(module, other) for module, other in ours if layer(other) < layer(module)] == []


def test_the_low_layers_know_no_fairseq_and_text_no_torch():
    for module, found in IMPORTS.items():
        libraries = {name.partition(".")[0] for name in found}
        assert "fairseq" not in libraries or layer(module) < layer("search"), module
        assert "torch" not in libraries or layer(module) < layer("checkpoints.folder"), module


def test_each_function_of_fairseqs_is_wrapped_once():
    import fairseq_cli.generate  # noqa: F401

    for module, path, _ in REPAIRS:
        if module in sys.modules:
            function = sys.modules[module]
            for name in path.split("."):
                function = getattr(function, name)
            wrapped = []
            while hasattr(function, "__wrapped__"):
                wrapped.append("gtrans" in function.__code__.co_filename.rsplit("site-packages", 1)[-1])
                function = function.__wrapped__
            assert sum(wrapped) == 1, path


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


@pytest.mark.slow
@pytest.mark.parametrize(
    "order",
    [
        "gtrans_plugin, fairseq_cli.generate, fairseq_cli.interactive",
        "fairseq_cli.interactive, fairseq_cli.generate, gtrans_plugin",
        "fairseq, gtrans_plugin.models.vocabulary, fairseq_cli.generate, fairseq_cli.interactive",
        "gtrans_plugin.models.vocabulary, fairseq_cli.generate, fairseq_cli.interactive",
        "gtrans_plugin.compat.table, fairseq_cli.generate, fairseq_cli.interactive",
        "gtrans_plugin.training.ema, fairseq_cli.generate, fairseq_cli.interactive",
        "gtrans_plugin.translator, fairseq_cli.generate, fairseq_cli.interactive",
    ],
)
def test_the_order_of_imports_does_not_matter(order):
    code = f"""
import {order}
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.optim import OPTIMIZER_REGISTRY
guarded = [fairseq_cli.generate._main, fairseq_cli.interactive.main]
print("gtrans_tiny" in ARCH_MODEL_REGISTRY, "muon" in OPTIMIZER_REGISTRY, *(hasattr(f, "__wrapped__") for f in guarded))
"""
    assert python(code).endswith("True True True True\n")


def test_every_released_class_and_function_still_takes_its_arguments():
    """names.txt lists what could be imported from the first release."""
    lost = []
    for line in (ROOT / "tests/released/names.txt").read_text().splitlines():
        module, _, call = line.partition(":")
        name, _, arguments = call.removesuffix(")").partition("(")
        found = getattr(import_module(module), name, None)
        if found is None or (arguments and not takes(found, arguments.split(","))):
            lost.append(line)
    assert lost == []


def takes(function, arguments):
    """Whether the old arguments have their names and places, and every new one has a default."""
    parameters = inspect.signature(function).parameters
    in_order = [name for name, one in parameters.items() if one.kind in (one.POSITIONAL_OR_KEYWORD, one.VAR_POSITIONAL)]
    old_in_order = [name for name in arguments if name in in_order]
    new = [one for name, one in parameters.items() if name not in arguments]
    keeps_places = in_order[: len(old_in_order)] == old_in_order == arguments[: len(old_in_order)]
    return set(arguments) <= set(parameters) and keeps_places and all(one.default is not one.empty for one in new)


def test_an_old_name_is_the_same_object_and_a_wrong_one_fails():
    from gtrans_plugin.nn.past import Past

    from gtrans_plugin.nn.step_cache import StepCache

    assert Past is StepCache and gtrans_plugin.translator.Translator is gtrans_plugin.Translator
    with pytest.raises(ImportError):
        from gtrans_plugin.translator import Translater  # noqa: F401
    with pytest.raises(ModuleNotFoundError):
        import_module("gtrans_plugin.translater")


def test_the_reference_lists_the_public_names():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in gtrans_plugin.__all__ if f"`{name}" not in reference] == []


def test_checkpoints_open_without_fairseq(released):
    code = f"""
import pathlib, sys
from gtrans_plugin.checkpoints.file import model_flags, read_checkpoint
print(model_flags(read_checkpoint(pathlib.Path({str(released / "gru.pt")!r})))["arch"], "fairseq" in sys.modules)
"""
    assert python(code) == "gru_encdec_tiny False\n"
