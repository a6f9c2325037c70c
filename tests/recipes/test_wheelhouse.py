"""The wheelhouse's list, against pip itself and with stand-in wheels. `tests/environments.sh` builds the real ones."""

import os
import runpy
import subprocess
import sys
import venv
import zipfile

import pytest
from support.commands import ROOT
from support.recipes import shell

pytestmark = pytest.mark.slow

NEEDS = {
    "gtrans_plugin-0.1.0": ["fairseq==0.12.2", "torch>=2.9", "tqdm>=4", "sacrebleu>=2", "ruff; extra == 'plots'"],
    "fairseq-0.12.2": ["omegaconf<2.1", "torchaudio", "numpy<1.20; python_version < '3.7'", "numpy", "sacrebleu"],
    "omegaconf-2.3.0": [],
    "sacrebleu-2.6.0": [],
    "tqdm-4.70": [],
}


def write_wheel(folder, release, needs=()):
    name, version = release.split("-")
    folder.mkdir(exist_ok=True)
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {n}" for n in needs)]
    with zipfile.ZipFile(path := folder / f"{release}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{release}.dist-info/METADATA", "\n".join(fields))
        wheel.writestr(f"{release}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        wheel.writestr(f"{release}.dist-info/RECORD", "")
    return path


@pytest.mark.parametrize("torch", ["torch-2.11.0", "torch-2.8.0"])
def test_pip_adds_what_is_missing_or_too_old_but_never_torch(tmp_path, torch):
    wheels = [write_wheel(tmp_path / "house", release, needs) for release, needs in NEEDS.items()]
    (tmp_path / "list.txt").write_text(runpy.run_path(str(ROOT / "examples/wheelhouse.py"))["listing"](wheels, []))
    venv.create(tmp_path / "env")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "PYTHONPATH"))}

    def install(*arguments):
        pip = [sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--no-index", "--no-deps"]
        options = {"cwd": tmp_path, "env": env | {"PIP_CONFIG_FILE": os.devnull}, "capture_output": True, "text": True}
        return subprocess.run([*pip, *arguments], **options)

    there = [torch, "numpy-2.5.2", "tqdm-4.1", "sacrebleu-1.5"]
    install(*(write_wheel(tmp_path / "there", release) for release in there))
    result = install("--find-links", "house", "-r", "list.txt")
    installed = {path.stem for path in (tmp_path / "env").rglob("*.dist-info")}
    if torch == "torch-2.8.0":
        assert "torch>=2.9" in result.stderr and installed == set(there)
    else:
        assert installed == {*NEEDS, *there} - {"tqdm-4.70", "sacrebleu-1.5"}, result.stderr


@pytest.mark.parametrize(
    ("folder", "python", "message"),
    [
        ("", sys.executable, "usage:"),
        (".", sys.executable, "holds other files"),
        ("mine.whl", sys.executable, "cannot make the folder"),
        ("new", "python0", "python0 is not Python 3.10 or later"),
    ],
)
def test_refusals(tmp_path, folder, python, message):
    (tmp_path / "mine.whl").touch()
    result = shell(ROOT / "examples/wheelhouse.sh", folder, cwd=tmp_path, PYTHON=python)
    assert result.returncode == 1 and message in result.stderr and result.stderr.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["mine.whl"]
