"""The main job, from a built wheel and from a git URL, away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from support.commands import GTRANS, ROOT, SCHEDULE, words

pytestmark = pytest.mark.slow

PACKAGED = ["gtrans_plugin", "gtrans_startup", "gtrans_startup.pth", "setup.py", "pyproject.toml", "MANIFEST.in"]


def call(*parts, cwd, **options):
    result = subprocess.run(words(*parts), cwd=cwd, capture_output=True, encoding="utf-8", **options)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def install(package, environment):
    """Gives the new environment's site-packages. It borrows this one's packages, but not its hook or checkout."""
    venv.create(environment)
    (site_packages,) = (environment / "lib").glob("*/site-packages")
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = "-m pip install --no-deps --no-build-isolation --ignore-installed"
    call(environment / "bin/python", pip, [package], cwd=environment.parent)
    return site_packages


def installed_files(site_packages):
    """All but those that record where the package came from, or where it lies."""
    paths = (path for path in site_packages.rglob("*") if path.is_file() and path.suffix != ".pyc")
    kept = (path for path in paths if path.name not in ("RECORD", "direct_url.json"))
    return {path.relative_to(site_packages): path.read_bytes() for path in kept}


def test_a_wheel_and_a_git_url_install_the_same_and_the_main_job_runs(text, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # it may name the checkout
    source = tmp_path / "source"
    source.mkdir()
    for name in [*PACKAGED, "README.md", "LICENSE"]:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    for step in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        call("git", step, cwd=source)
    call([sys.executable], "-m build --no-isolation", cwd=source)  # by way of the sdist
    (wheel,) = (source / "dist").glob("*.whl")
    site_packages = install(wheel, tmp_path / "env")
    assert installed_files(install(f"git+{source.as_uri()}", tmp_path / "other")) == installed_files(site_packages)
    shutil.rmtree(source)

    python = tmp_path / "env/bin/python"
    gtrans = tmp_path / "env/bin/gtrans"
    user_dir = call(gtrans, "user-dir", cwd=tmp_path).strip()
    assert user_dir == str(site_packages / "gtrans_plugin")
    page = "gtrans_plugin/server/page"
    assert {file.name for file in (site_packages / page).iterdir()} == {file.name for file in (ROOT / page).iterdir()}
    splits = ["--trainpref", text / "train", "--validpref", text / "valid"]
    call(gtrans, "prepare -s de -t en --vocab-size 450 --destdir data", splits, cwd=tmp_path)
    training = [SCHEDULE, GTRANS, "--max-update 60"]
    call(python, "-m fairseq_cli.train data --user-dir", [user_dir], *training, cwd=tmp_path)
    translate = "translate data --path checkpoints/checkpoint_last.pt"
    output = call(gtrans, translate, cwd=tmp_path, input="Der Hund sieht die Katze.\n")
    assert output.split()[0] in ("The", "A") and output.endswith(".\n")

    # A checkout's recipes take this environment as it is. They have no requirements here to make another from.
    shutil.copytree(ROOT / "examples", tmp_path / "checkout/examples")
    monkeypatch.delenv("GTRANS_VENV", raising=False)
    monkeypatch.setenv("PYTHON", str(python))
    script = 'source checkout/examples/lib.sh; use_venv; use_extras test; command -v gtrans; echo "$PYTHONPATH"'
    assert call("bash -c", [script], cwd=tmp_path).splitlines() == [str(gtrans), str(tmp_path / "checkout")]
    assert not (tmp_path / "checkout/.venv").exists()
