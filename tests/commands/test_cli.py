"""What all `gtrans` commands share: the version, the locale, the progress bar and the text of plots."""

import io
import os
import subprocess
import sys
from importlib.metadata import version

import pytest
from support.commands import ROOT

from gtrans_plugin.analysis.plots import figure
from gtrans_plugin.cli import COMMANDS, parse_arguments, progress

MAIN = [sys.executable, "-c", "from gtrans_plugin.cli import main; main()"]


def test_the_version_names_torchs_and_fairseqs_without_importing_them():
    result = subprocess.run(
        [MAIN[0], "-X", "importtime", *MAIN[1:], "--version"], cwd=ROOT, capture_output=True, text=True
    )
    assert result.stdout == f"gtrans {version('gtrans-plugin')} (torch {version('torch')}, fairseq 0.12.2)\n"
    assert not {line.split("|")[-1].strip() for line in result.stderr.splitlines()} & {"torch", "fairseq"}


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, "Größe"),
        ({"PYTHONIOENCODING": "ascii"}, r"Gr\xf6\xdfe"),
    ],
)
def test_an_ascii_locale_or_terminal_works(tmp_path, settings, shown):
    (path := tmp_path / "Größe").write_text("Zwei Männer stehen am Fluß\n", "utf-8")
    command = [*MAIN, "evaluate", path, "--reference", path]
    result = subprocess.run(command, cwd=ROOT, env=os.environ | settings, capture_output=True, encoding="utf-8")
    assert f"100.00  100.00  {tmp_path}/{shown}\n" in result.stdout and not result.stderr


@pytest.mark.parametrize(
    ("is_terminal", "hidden", "is_drawn"), [(True, False, True), (True, True, False), (False, False, False)]
)
def test_the_progress_bar_is_drawn_only_at_a_terminal(monkeypatch, is_terminal, hidden, is_drawn):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    stream.isatty = lambda: is_terminal
    with progress.progress_bar("lines", 7, hidden) as bar:
        bar.update()
    assert "0/7" in stream.getvalue() if is_drawn else not stream.getvalue()


def test_flags_after_two_dashes_are_passed_on():
    args = parse_arguments(["train", "a", "--output", "run", "--", "--lr", "1"])
    assert (args.corpora, args.flags) == (["a"], ["--lr", "1"]) and not COMMANDS["evaluate"].passes_flags_on


@pytest.mark.usefixtures("plots")
@pytest.mark.parametrize(("name", "shown"), [("a.png", "ж[U+10348][U+001B]"), ("a.svg", "ж\U00010348[U+001B]")])
def test_a_plot_draws_no_box_for_a_character_that_no_font_has(tmp_path, monkeypatch, caplog, recwarn, name, shown):
    monkeypatch.setattr("matplotlib.font_manager.fontManager.ttflist", own_fonts())
    with figure(tmp_path / name, (2, 2)) as drawn:
        label = drawn.text(0, 0, "ж\U00010348\x1b")
    assert label.get_text() == shown and not caplog.text and not recwarn
    assert name == "a.png" or shown in (tmp_path / name).read_text("utf-8")


def own_fonts():
    from matplotlib.font_manager import fontManager

    return [font for font in fontManager.ttflist if font.name == "DejaVu Sans"]


@pytest.mark.usefixtures("plots")
def test_a_plot_finds_a_font_for_what_its_own_lacks(tmp_path):
    with figure(tmp_path / "a.png", (2, 2)) as drawn:
        label = drawn.text(0, 0, "\u210a")  # of matplotlib's own fonts, the STIX ones have it
    assert len(label.get_fontfamily()) == 2 and label.get_text() == "\u210a"


def test_an_unknown_flag_of_train_is_sent_behind_the_dashes(capsys):
    with pytest.raises(SystemExit):
        parse_arguments(["train", "pairs.tsv", "--output", "run", "--gru-cell", "paper"])
    assert "goes after --, as in `-- --gru-cell`" in capsys.readouterr().err


def test_a_ctrl_c_during_a_finaliser_still_stops_the_command(tmp_path):
    script = """
import os, signal, sys, time
from gtrans_plugin import cli

class Interrupted:
    def __del__(self):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(1)

signal.signal(signal.SIGINT, signal.default_int_handler)
cli.check_files = lambda args: [Interrupted() and None, time.sleep(20)]
sys.argv = ["gtrans", "translate", "model"]
cli.main()
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")
