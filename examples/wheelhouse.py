"""Fills a folder with wheels for the Python that runs this, and lists them in wheelhouse.txt: see wheelhouse.sh.

pip cannot be left to follow fairseq's requirements: they name torchaudio, and an omegaconf that new pips refuse.
So the list names every package, and is installed with --no-deps.
"""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from email import message_from_bytes
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

ROOT = Path(__file__).resolve().parent.parent
ALREADY_THERE = {"numpy", "torch"}
NEVER_IMPORTED = {"torchaudio"}
TOO_OLD_IN_FAIRSEQ = {"hydra-core", "omegaconf"}  # requirements/new-pip.txt has the versions to take
TEST_TOOLS = ["build", "hypothesis", "pytest", "pytest-xdist"]


def name_of(need: Requirement) -> str:
    return canonicalize_name(need.name)


def needs_of(wheels: Iterable[Path]) -> list[Requirement]:
    """What the wheels require on this Python, without their extras."""
    needs: list[Requirement] = []
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            path = next(name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
            needs += map(Requirement, message_from_bytes(archive.read(path)).get_all("Requires-Dist", []))
    return [need for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]


def with_newer_hydra(needs: list[Requirement]) -> list[Requirement]:
    lines = (ROOT / "requirements/new-pip.txt").read_text("utf-8").splitlines()
    listed = [Requirement(text) for line in lines if (text := line.partition("#")[0].strip())]
    kept = [need for need in needs if name_of(need) not in TOO_OLD_IN_FAIRSEQ | NEVER_IMPORTED]
    return kept + [need for need in listed if name_of(need) in TOO_OLD_IN_FAIRSEQ]


def listing(wheels: list[Path], asked_for: list[Requirement]) -> str:
    """Each package with the limits that the others set, and no pin, so that pip keeps a version that is there.

    torch and numpy are listed without wheels: pip then stops if they are missing or too old.
    """
    limits: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
    for need in with_newer_hydra(needs_of(wheels)) + asked_for:
        limits[name_of(need)] &= need.specifier
    names = ALREADY_THERE | {parse_wheel_filename(wheel.name)[0] for wheel in wheels}
    return "".join(f"{name}{limits[name]}\n" for name in sorted(names))


def run_module(*words: object) -> None:
    done = subprocess.run([sys.executable, "-m", *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        last_lines = "\n".join((done.stdout + done.stderr).splitlines()[-20:])
        sys.exit(f"{last_lines}\nerror: the wheels could not be built; the lines above are from {words[0]}")


def build_wheels(folder: Path, asked_for: list[Requirement]) -> list[Path]:
    run_module("build", "--outdir", folder, ROOT)  # by way of an sdist, so nothing stale comes from build/
    fairseq = next(need for need in needs_of(folder.glob("*.whl")) if name_of(need) == "fairseq")
    # Built in isolation, its extensions see numpy 2, whose binaries also run on numpy 1, and link to no torch.
    run_module("pip", "wheel", "--wheel-dir", folder, "--no-deps", fairseq)
    needs = with_newer_hydra(needs_of(folder.glob("*.whl"))) + asked_for
    others = [need for need in needs if name_of(need) not in ALREADY_THERE | {"fairseq"}]
    run_module("pip", "wheel", "--wheel-dir", folder, *others)
    return [wheel for wheel in folder.glob("*.whl") if parse_wheel_filename(wheel.name)[0] not in ALREADY_THERE]


def main() -> None:
    destination = Path(sys.argv[1])
    try:
        asked_for = [Requirement(text) for text in TEST_TOOLS + sys.argv[2:]]
    except InvalidRequirement:
        sys.exit(f"error: what follows the folder must be requirements, like 'matplotlib>=3.6', not {sys.argv[2:]}")
    with tempfile.TemporaryDirectory() as scratch:
        wheels = build_wheels(Path(scratch), asked_for)
        listed = destination / "wheelhouse.txt"
        lines = listed.read_text("utf-8").splitlines() if listed.exists() else []
        own = {name_of(Requirement(line)) for line in lines} - ALREADY_THERE  # a wheel that the user has added stays
        for earlier in destination.glob("*.whl"):
            if canonicalize_name(earlier.name.partition("-")[0]) in own:
                earlier.unlink()
        listed.write_text(listing(wheels, asked_for), "utf-8")
        for wheel in wheels:
            shutil.copy(wheel, destination)


if __name__ == "__main__":
    main()
