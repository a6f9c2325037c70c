"""Faults that a command's own process sets up before it starts, and the commands that must outlive them.

Each change to the disk is an event: opening a file to write, renaming, linking, removing, making a folder.
`benchmarks/kills.py` uses these too.
"""

import hashlib
import os
import random
import shutil
from pathlib import Path

from gtrans_plugin.store.checkpoint import read_checkpoint
from gtrans_plugin.text.demo import write_demo_corpus
from support.commands import GTRANS, SCHEDULE, USER_DIR, run

WATCH = """
import errno, os, resource, signal, sys, threading
root, chosen, fault, delay, seen = {root!r}, {event}, {fault!r}, {delay}, [0]
CHANGES = ("os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir")
def watch(name, arguments):
    is_write = name == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if not (is_write or name in CHANGES) or not str(arguments[0]).startswith(root):
        return
    if fault == "full" and not (is_write or name in ("os.mkdir", "os.link")):
        return
    seen[0] += 1
    if chosen == 0:
        os.write(2, b"event\\n")
    elif seen[0] == chosen and fault == "kill":
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start() if delay else os.kill(os.getpid(), 9)
    elif seen[0] == chosen:
        # From now on the system refuses to make any file longer than a few bytes, so writes fail half-way.
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (700, 700))
        if not is_write:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
sys.addaudithook(watch)
"""
NO_EXCHANGE = "import gtrans_plugin.files.swap as swap; swap.MOST_ENTRIES = 0\n"
TRAINING = f"{SCHEDULE} {GTRANS} --train-subset test --max-tokens 200 --save-interval-updates 2 --cpu --max-update"


def build_inputs(folder):
    """Two corpora, and a short run on the first."""
    for name, pairs in (("old", 300), ("new", 500)):
        write_demo_corpus(folder / name, train=pairs, held_out=20)
    run(*Job(folder, "prepare").command(folder / "data", old=True))
    run("fairseq-train", folder / "data", USER_DIR, TRAINING, "4 --save-dir", folder / "run")


class Job:
    """A command that writes `out`, where an earlier run of it and a file of the user's are."""

    def __init__(self, inputs, name):
        self.inputs, self.name = inputs, name

    def command(self, out, old=False):
        data, first, last = (self.inputs / name for name in ("data", "run/checkpoint_1_2.pt", "run/checkpoint_last.pt"))
        text = self.inputs / ("old" if old else "new")
        splits = [word for split in ("train", "valid", "test") for word in (f"--{split}pref", text / split)]
        export = ["gtrans export", data, "--path", first if old else last, "--overwrite"]
        return {
            "prepare": [
                "gtrans prepare -s de -t en --workers 1 --overwrite --vocab-size",
                [200 if old else 250],
                splits,
                "--destdir",
                out,
            ],
            "train": ["fairseq-train", data, USER_DIR, TRAINING, [2 if old else 6], "--save-dir", out],
            "average": ["gtrans average", first, first if old else last, "--overwrite --output", out / "mean.pt"],
            "export": [*export, "--format folder --output", out],
            "export onnx": [*export, "--format onnx --output", out],
            "export file": [*export, "--format gtrans --output", out / "export.pt"],
        }[self.name]

    def set_up(self, folder):
        self.folder, self.start = folder, folder / "start"
        run(*self.command(self.start / "out", old=True))
        (self.start / "out/notes").mkdir()
        (self.start / "out/notes/my_vocab.json").write_text("mine")
        self.before, self.events = contents(self.start), {}
        for fault in ("kill", "full"):
            self.events[fault] = self.attempt(fault, 0).err.count("event\n")
        self.after = contents(folder / "work")
        assert self.before != self.after and self.events["full"] > 0
        return self

    def attempt(self, fault, event, delay=0, before=""):
        work = self.folder / "work"
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(self.start, work)
        before += WATCH.format(root=str(work), event=event, fault=fault, delay=delay)
        # The log would count as a file too, and could not take the message.
        quiet = "import logging; logging.disable(logging.INFO)\n"
        return run(*self.command(work / "out"), before=quiet + before, check=False)

    def survives(self, fault, event, delay=0, before=""):
        """Checks that nothing is lost, and that the command finishes when it is run again. True if the fault struck."""
        result, work = self.attempt(fault, event, delay, before), self.folder / "work"
        assert "Traceback" not in result.err, result.err
        assert result.code in ((0, -9) if fault == "kill" else (0, 1)), result.err
        found = contents(work)
        if self.name == "train":
            assert self.before.keys() <= found.keys()  # and each one has loaded
        elif before == NO_EXCHANGE:
            assert found.items() <= self.before.items() or found.items() <= self.after.items()
        else:
            assert found in (self.before, self.after)
        assert (work / "out/notes/my_vocab.json").read_text() == "mine"
        run(*self.command(work / "out"))
        assert contents(work) == self.after
        assert not [*work.rglob(".partial-*"), *work.rglob("*.tmp")]
        return result.code != 0

    def random_kills(self, seed):
        """At a change to the disk, or some moments after it."""
        draw = random.Random(seed)
        while True:
            yield "kill", draw.randint(1, self.events["kill"]), draw.choice([0, draw.expovariate(1 / 0.004)])


def contents(folder):
    """Each visible file's digest. A checkpoint of a training counts by its weights, since it also holds times."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".") and not name.endswith(".tmp")):
            data = path.read_bytes()
            if path.name.startswith("checkpoint"):
                data = b"".join(weight.numpy().tobytes() for weight in read_checkpoint(path)["model"].values())
            found[str(path.relative_to(folder))] = hashlib.sha256(data).hexdigest()
    return found
