"""The rules of `gtrans experiment`: what its file means, what runs again, and what is chosen. Nothing is trained."""

import json
import shutil
from pathlib import Path

import pytest
from support.commands import words
from support.experiments import mock_slurm

from gtrans_plugin import InputError, machine, user_code
from gtrans_plugin.cli import COMMANDS, parse_arguments
from gtrans_plugin.experiment import folder, pools, report, worker
from gtrans_plugin.experiment.design import read_design
from gtrans_plugin.experiment.grid import Grid
from gtrans_plugin.experiment.schedule import Schedule
from gtrans_plugin.experiment.slurm import SlurmPool
from gtrans_plugin.training.flags import value_of

GRID = """
data: data
updates: 5
seeds: [1, 2, 3]
settings: {lr: [1, 2]}
systems:
  one: --arch admin_tiny
  two: {flags: --arch gtrans_tiny, settings: {lr: [2, 3]}}
"""
CORPORA = "corpora: text/train\nsource_lang: de\ntarget_lang: en\nsystems: {one: ''}\n"


class PretendPool:
    """Ends one job at a time with made-up results. BLEU favours a high rate, but the loss and seed 2 a low one."""

    share, size, poll_seconds = pools.Share(1, 0), 3, 0

    def __init__(self, failing=()):
        self.failing, self.running, self.trained, self.translated, self.most = failing, [], [], [], 0

    def start(self, job):
        assert job.folder not in [other.folder for other in self.running]
        self.running.append(job)
        self.most = max(self.most, len(self.running))

    def ended(self):
        job = self.running.pop(0)
        if job.title in self.failing:
            return [(job, "it diverged")]
        rate, seed = (int(value_of(job.flags, name) or 1) for name in ("--lr", "--seed"))
        Path(job.folder).mkdir(parents=True, exist_ok=True)
        if not job.trained.exists():
            self.trained.append(job.title)
            resumed = [{"seconds": seconds} for seconds in (4, 9, 3, 8)]
            job.trained.write_text(json.dumps({"updates": 5, "seconds": 1, "training": resumed, "validation": []}))
        for text in job.texts_left():
            self.translated.append((job.title, text.name.partition("-")[0]))
            shutil.copy(text.reference, job.translations(text))
            bleu = 50 - 3 * rate if seed == 2 else rate
            job.scores(text).write_text(
                json.dumps({"BLEU": bleu, "chrF": 1, "loss": rate, "lines": 4, "signatures": {}})
            )
        return [(job, None)]

    def stop(self):
        pass


@pytest.fixture
def plan(tmp_path, data, text):
    shutil.copytree(data, tmp_path / "data")
    shutil.copytree(text, tmp_path / "text")

    def schedule(written, user_dir=None, processors="1 core"):
        (tmp_path / "grid.yaml").write_text(written)
        design = read_design(tmp_path / "grid.yaml")
        return Schedule(Grid(design, tmp_path / "out", user_dir, processors).entries, design.rules)

    return schedule


def carried_out(schedule, **options):
    schedule.carry_out(pool := PretendPool(**options), lambda line: None)
    return pool


def chosen(schedule):
    return [schedule.chosen(entry).label for entry in schedule.entries]


def test_the_first_seed_chooses_and_only_the_chosen_see_the_test_set(plan):
    pool = carried_out(schedule := plan(GRID))
    trials = ["one, lr 1, seed 1", "one, lr 2, seed 1", "two, lr 2, seed 1", "two, lr 3, seed 1"]
    finals = [f"{name}, seed {seed}" for name in ("one, lr 2", "two, lr 3") for seed in (1, 2, 3)]
    assert pool.trained[:4] == trials and sorted(pool.trained) == sorted({*trials, *finals}) and pool.most == 3
    assert sorted(title for title, split in pool.translated if split == "test") == finals
    main, settings = report.tables(results := report.gather(schedule))
    assert [one["seconds"] for one in results["systems"][0]["runs"][0]["training"]] == [4, 9, 12, 17]
    assert dict(zip(main.header, main.rows[0], strict=True))["Validation BLEU"] == "16.00 ± 24.25"
    assert [row[1] for row in settings.rows] == ["lr 1", "lr 2 (chosen)", "lr 2", "lr 3 (chosen)"]


@pytest.mark.parametrize(("rule", "trainings"), [("choose_by: loss", 8), ("choose_with: all seeds", 12)])
def test_other_rules_choose_otherwise(plan, rule, trainings):
    assert len(carried_out(schedule := plan(GRID + rule)).trained) == trainings
    assert chosen(schedule) == ["lr 1", "lr 2"]


def test_a_failed_setting_loses_and_is_tried_again_by_the_next_command(plan):
    carried_out(schedule := plan(GRID), failing=["one, lr 2, seed 1"])
    assert chosen(schedule) == ["lr 1", "lr 3"]
    assert "These runs failed: one, lr 2, seed 1." in report.as_text(report.gather(schedule))
    assert carried_out(plan(GRID)).trained == [f"one, lr 2, seed {seed}" for seed in (1, 2, 3)]


def test_only_what_changed_runs_again(plan, tmp_path):
    def again(written):
        pool = carried_out(plan(written))
        return len(pool.trained), len(pool.translated)

    assert again(GRID) == (8, 14)
    assert again(GRID) == again(GRID.replace("one:", "renamed:") + "metrics: [TER]") == (0, 0)
    assert again(GRID.replace("--arch admin_tiny", "--log-interval 7 --arch=admin_tiny")) == (0, 0)
    (tmp_path / "data").rename(tmp_path / "moved")
    assert again(GRID.replace(": data", ": moved")) == (0, 0)
    (tmp_path / "moved").rename(tmp_path / "data")
    assert again(GRID.replace("[1, 2, 3]", "[1, 2, 3, 4]")) == (2, 4)
    assert again(GRID.replace("admin_tiny", "admin_tiny --swiglu")) == (4, 7)
    assert again(GRID + "translate: --beam 2") == (0, 14)
    assert again(f"{GRID}  three: {{flags: --arch admin_tiny, translate: --beam 3}}") == (0, 7)
    for name, expected in (("test.de-en.de.txt", (0, 6)), ("train.de-en.de.bin", (8, 14))):
        (path := tmp_path / "data" / name).write_bytes(b"x" + path.read_bytes())
        assert again(GRID) == expected


def test_a_run_is_known_by_the_files_that_it_reads_and_by_its_processors_if_it_is_timed(plan, tmp_path):
    def run(*args, **options):
        return plan(*args, **options).first_jobs()[0].folder

    (plugin := tmp_path / "plugin").mkdir()
    readers = {
        plugin / "__init__.py": lambda: run(GRID, user_dir=plugin),
        tmp_path / "start.pt": lambda: run(f"{GRID}flags: --finetune-from-model=start.pt"),
        tmp_path / "text/train.en": lambda: run(CORPORA),
        tmp_path / "more.txt": lambda: run(f"{CORPORA}monolingual: more.txt"),
    }
    for path, reader in readers.items():
        path.write_text("1")
        before = reader()
        path.write_text("2")
        assert reader() == reader() != before, path
    assert run(GRID, processors="1 GPU") == run(GRID)
    assert run(GRID + "minutes: 1", processors="1 GPU") != run(GRID + "minutes: 1")
    assert len({run(CORPORA), run(CORPORA + "plan: {width: 64}"), run(CORPORA + "minutes: 2")}) == 3


def test_a_system_on_corpora_may_have_a_task_only_from_a_plugin(plan, tmp_path):
    (plugin := tmp_path / "tasks_of_mine").mkdir()
    (plugin / "__init__.py").touch()
    with user_code.using(plugin):
        assert value_of(plan(CORPORA + "flags: --task mine", plugin).first_jobs()[0].flags, "--task") == "mine"
    with pytest.raises(InputError, match="--task is not passed on"):
        plan(CORPORA + "flags: --task mine")


def test_a_waiting_job_does_not_run_code_that_has_changed(plan, tmp_path):
    (plugin := tmp_path / "plugin").mkdir()
    job = plan(GRID, user_dir=plugin).first_jobs()[0]
    (plugin / "__init__.py").touch()
    with pytest.raises(InputError, match="changed while this run waited"):
        worker.carry_out(job)


def test_a_file_from_windows_means_the_same(plan):
    assert plan("\ufeff" + GRID.replace("\n", "\r\n")).first_jobs() == plan(GRID).first_jobs()


def test_the_order_of_flags_and_the_spelling_of_numbers_name_no_other_run(plan):
    def folder_of(flags):
        return plan(f"data: data\nupdates: 1\nsystems: {{one: {flags}}}").first_jobs()[0].folder

    assert folder_of("--lr 1e-3 --dropout 0 -a x") == folder_of("--arch x --dropout=0.0 --lr 0.001")
    assert len({folder_of(one) for one in ("--lr 1 --lr 2", "--lr 2 --lr 1", "--lr 10 --lr 2", "--lr -1 --lr 2")}) == 4


def test_settings_are_values_switches_or_whole_flags(plan):
    settings = "settings: {max_tokens: 9, swiglu: [true, false], flags: ['', --dropout 0]}"
    jobs = plan(f"data: data\nminutes: 3\nflags: -a x\n{settings}\nsystems: {{one: --lr 1}}").first_jobs()
    assert [" ".join(job.flags) for job in jobs] == [
        f"-a x --lr 1 --max-tokens 9{more} --seed 1 --stop-time-hours 0.05"
        for more in (" --swiglu", " --swiglu --dropout 0", "", " --dropout 0")
    ]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("", "needs `systems:`"),
        ("systems: [a, b]", "needs `systems:`"),
        ("data: data\nupdates: 1\ntranslate: --ema\nsystems: {a: ''}", "--store-ema among the flags"),
        ("data: data\nupdates: 1\nsystems: {a: --max-update 5}", "either updates or --max-update"),
        ("data: data\nupdates: 1\nsettings:\n  lr: 1, 2\nsystems: {a: ''}", r"`lr: \[1, 2\]`"),
        ("systems: {a: [", r"line \d: not YAML"),
        (GRID + "  one: --arch gru", "line 9: one is given twice"),
        (GRID + "seed: 1", "did you mean seeds"),
        (GRID.replace("[1, 2, 3]", "[1, 1]"), "seeds must be a list of different whole numbers"),
        (GRID.replace("[1, 2]}", "[[1]]}"), "settings must be lines like"),
        (GRID.replace("updates: 5", ""), "system 'one': the training would never end"),
        (GRID.replace(": data", ": text"), "is no folder from gtrans prepare"),
        (GRID.replace(": data", ": $NOT_SET/data"), "needs the variable NOT_SET"),
        (GRID + "flags: --seed 4", "use the key seeds"),
        (GRID + "flags: --save-dir x", "--save-dir cannot be among the flags"),
        (GRID + 'flags: --lr "1', "no closing quotation"),
        (GRID + "translate: --beem 2", "translate: unrecognized arguments: --beem"),
        (GRID + "monolingual: x", "monolingual has no use with data"),
        (GRID + "  three: {test: text/valid}", "'one' and 'three' would be scored on different text"),
        (CORPORA + "checkpoint: last", "checkpoint has no use with corpora"),
        (CORPORA + "data: data", "give either data"),
        (CORPORA.replace("train", "missing"), "missing"),
    ],
)
def test_a_mistake_is_named_with_its_file(plan, written, message):
    with pytest.raises(InputError, match=f"grid.yaml.*{message}"):
        plan(written)


def test_a_look_writes_nothing(plan, tmp_path, capsys):
    def printed(flag):
        args = parse_arguments(words("experiment", tmp_path / "grid.yaml", "--output", tmp_path / "out", flag))
        COMMANDS["experiment"].run(args)
        return capsys.readouterr().out

    plan(GRID)
    assert "trainings left: 8," in printed("--dry-run") and not (tmp_path / "out").exists()
    with folder.holding(tmp_path / "out"):
        carried_out(plan(GRID), failing=["two, lr 3, seed 3"])
    assert "trainings left: 1," in printed("--dry-run")
    assert [line.split()[:4] for line in printed("--so-far").splitlines()[1:3]] == [
        ["one", "lr", "2", "3"],
        ["two", "lr", "3", "2"],
    ]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [folder.MARK, "runs"]


def test_another_programs_results_are_not_replaced(tmp_path):
    (tmp_path / "results.md").write_text("mine")
    with pytest.raises(InputError, match=r"already holds results\.md"):
        folder.check_folder(tmp_path, tmp_path / "grid.yaml")


@pytest.mark.parametrize(
    ("cards", "limits", "asked", "places"),
    [
        ("", {}, (None, None, None), [([core], []) for core in (2, 3, 6, 7)]),
        ("", {}, (2, None, None), [([2, 3], []), ([6, 7], [])]),
        ("", {}, (None, None, 1), [([], [])]),
        ("", {"cpu.max": "200000 100000", "memory.max": "max"}, (None, None, None), [([], [])] * 2),
        ("", {"cpu.max": "max 100000", "memory.max": str(3 * 2**30)}, (None, None, None), [([], [])] * 3),
        ("ab", {}, (None, None, None), [([2, 3], ["a"]), ([6, 7], ["b"])]),
        ("abc", {}, (None, 2, None), [([2, 3, 6, 7], ["a", "b"])]),
        ("ab", {}, (4, 0, None), [([2, 3, 6, 7], [])]),
    ],
)
def test_the_jobs_fill_the_cores_or_the_gpus(monkeypatch, tmp_path, cards, limits, asked, places):
    for name, limit in limits.items():
        (tmp_path / name).write_text(limit)
    given = []
    monkeypatch.setattr(machine, "LIMITS", tmp_path)
    monkeypatch.setattr(machine, "MEMORY", tmp_path / "unknown")
    monkeypatch.setattr(pools, "usable_cores", lambda: [2, 3, 6, 7])
    monkeypatch.setattr(pools, "visible_gpus", lambda: list(cards))
    monkeypatch.setattr(pools, "start_worker", lambda job, share, *place, jobs: given.append(place))
    pool = pools.LocalPool(*asked)
    for _ in range(pool.size):
        pool.start(None)
    assert given == places


def test_a_job_that_slurm_refuses_is_one_line_and_a_stop_cancels_the_others(plan, tmp_path, monkeypatch):
    pytest.importorskip("submitit")
    for name, value in mock_slurm(cluster := tmp_path / "cluster").items():
        monkeypatch.setenv(name, value)
    (cluster / "full").touch()
    job = plan(GRID).first_jobs()[0]
    with pytest.raises(InputError, match=r"^--slurm: sbatch: error: invalid partition$"):
        SlurmPool(tmp_path / "logs", {"partition": "missing"}, None, None, None).start(job)
    (pool := SlurmPool(tmp_path / "logs", {}, None, None, None)).start(job)
    assert "#SBATCH --gpus-per-node=1\n" in (cluster / "script.1").read_text() and pool.ended() == []
    pool.stop()
    assert (cluster / "state.1").read_text() == "CANCELLED\n"
