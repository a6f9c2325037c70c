"""The shims of the fork server, against the interpreter that they stand in for."""

import os
import signal
import subprocess
import sys
import time

import pytest
from support.commands import forking_environment

ECHO = "print(sys.argv[1:], os.getcwd(), os.environ['WORD'], input()); print('said', file=sys.stderr)"


@pytest.mark.parametrize(
    "ending", ["", "sys.exit(3)", "sys.exit('why')", "sys.stdout.flush(); os.kill(os.getpid(), 15)"]
)
def test_a_forked_script_does_what_a_started_one_does(tmp_path, ending):
    (tmp_path / "script.py").write_text(f"import os, sys\n{ECHO}\n{ending}")
    options = {"cwd": tmp_path, "env": os.environ | {"WORD": "a b"}, "input": b"line\n", "capture_output": True}
    results = [
        subprocess.run([python, "script.py", "two words", "", "ü"], **options)
        for python in (sys.executable, forking_environment() / "bin/python")
    ]
    started, forked = ((result.returncode, result.stdout, result.stderr) for result in results)
    assert forked == started and b"a b line" in forked[1]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_command_ends_with_its_shim(tmp_path, number):
    (tmp_path / "script.py").write_text("import time; print('ready', flush=True); time.sleep(100)")
    with subprocess.Popen(
        [forking_environment() / "bin/python", tmp_path / "script.py"], stdout=subprocess.PIPE
    ) as shim:
        assert shim.stdout.readline() == b"ready\n"
        start = time.monotonic()
        shim.send_signal(number)
        assert shim.stdout.read() == b"" and time.monotonic() - start < 50
    assert shim.returncode == -number
