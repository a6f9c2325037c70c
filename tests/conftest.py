import gc
import os
from importlib.util import find_spec
from pathlib import Path

import pytest
import support.shortcuts  # noqa: F401
import torch
from filelock import FileLock
from hypothesis import settings
from support.commands import GRU, GTRANS, LANGUAGE_MODEL, PRETRAINING, SMALL, run, train

from gtrans_plugin.text.demo import write_demo_corpus

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.backends.cudnn.allow_tf32 = False  # on by default, and too coarse for the tests' 1e-4


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all that is imported


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Without a GPU, one skipped test stands for all those that need one. `-m cuda` still lists each of them."""
    if torch.cuda.is_available():
        return
    for_gpu = [item for item in items if item.get_closest_marker("cuda")]
    for item in for_gpu:
        item.add_marker(pytest.mark.skip(reason="there is no CUDA GPU for the tests that `-m cuda` lists"))
    if config.option.markexpr != "cuda":
        left_out = set(for_gpu[1:])
        config.hook.pytest_deselected(items=for_gpu[1:])
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Builds a folder one time for all of pytest's workers. With `$GTRANS_TEST_CACHE`, later runs reuse it too."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    base = Path(os.environ.get("GTRANS_TEST_CACHE", base))
    base.mkdir(parents=True, exist_ok=True)

    def folder(name, build):
        with FileLock(base / f"{name}.lock"):
            if not (base / f"{name}.done").exists():
                build(base / name)
                (base / f"{name}.done").touch()
        return base / name

    return folder


@pytest.fixture(scope="session")
def text(once):
    return once("text", lambda folder: write_demo_corpus(folder, train=4000, held_out=40))


@pytest.fixture(scope="session")
def data(once, text):
    prefixes = [word for split in ("train", "valid", "test") for word in (f"--{split}pref", text / split)]
    return once(
        "data", lambda folder: run("gtrans prepare -s de -t en --vocab-size 450", prefixes, "--destdir", folder)
    )


@pytest.fixture(scope="session")
def gtrans_run(once, data):
    """The --save-dir of a small GTrans that has learned the demo grammar fairly well."""
    return once("gtrans", lambda folder: train(data, folder, GTRANS, "--max-epoch 6"))


@pytest.fixture(scope="session")
def checkpoint(gtrans_run):
    return gtrans_run / "checkpoint_last.pt"


@pytest.fixture(scope="session")
def onnx_folder(once, data, checkpoint):
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        pytest.skip("needs the onnx extra")
    return once(
        "onnx", lambda folder: run("gtrans export", data, "--path", checkpoint, "--format onnx --output", folder)
    )


@pytest.fixture(scope="session")
def admin_checkpoint(once, data):
    folder = once("admin", lambda folder: train(data, folder, "--arch admin_tiny", SMALL, "--max-epoch 5"))
    return folder / "checkpoint_last.pt"


@pytest.fixture(scope="session")
def gru_checkpoint(once, data):
    folder = once("gru", lambda folder: train(data, folder, GRU, "--max-epoch 4"))
    return folder / "checkpoint_last.pt"


@pytest.fixture(scope="session")
def english(once, text, data):
    """The target side alone, in the vocabulary of `data`."""
    prefixes = [word for split in ("train", "valid", "test") for word in (f"--{split}pref", text / split)]
    return once("english", lambda folder: run("gtrans prepare -s en --vocab", data, prefixes, "--destdir", folder))


@pytest.fixture(scope="session")
def cslm_checkpoint(once, english):
    folder = once("cslm", lambda folder: train(english, folder, LANGUAGE_MODEL, "--arch cslm_tiny --max-epoch 1"))
    return folder / "checkpoint_last.pt"


@pytest.fixture(scope="session")
def bart(once, english):
    """The checkpoint of a small BART, pretrained on `english`."""
    flags = "--sample-break-mode eos --max-epoch 2 --lr 4e-3"
    return once("bart", lambda folder: train(english, folder, PRETRAINING, flags)) / "checkpoint_last.pt"


@pytest.fixture(scope="session")
def real_data():
    if "GTRANS_DATA" not in os.environ:
        pytest.skip("needs real corpora: set GTRANS_DATA")
    return Path(os.environ["GTRANS_DATA"])


@pytest.fixture(scope="session")
def released():
    return Path(__file__).parent / "released"


@pytest.fixture
def plots():
    for module in ("matplotlib", "sklearn"):
        if not find_spec(module):
            pytest.skip("needs the plots extra")
