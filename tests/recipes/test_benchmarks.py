"""The store of results, the docs that are drawn from it, and the benchmarks as far as they can be checked quickly."""

import importlib
import pkgutil
import shutil
import subprocess
import sys
from dataclasses import fields
from types import SimpleNamespace

import pytest
import torch
from fairseq import options
from support.commands import ROOT

from gtrans_plugin.experiment.design import read_design
from gtrans_plugin.models.gtrans import V2, GTransConfig

sys.path.append(str(ROOT))
import benchmarks
from benchmarks import docs
from benchmarks.store import RESULTS, Store, Table, read, tables_in

MODULES = [one.name for one in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.") if not one.ispkg]
TABLE = Table(["Model", "BLEU"], [["a|b", "1.50"]], "One seed.", "bash benchmarks/run.sh mine", "a CPU")


def load(name):
    """Skips where a benchmark's peer is not installed, but never for a name of our own."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name.partition(".")[0] in ("gtrans_plugin", "benchmarks"):
            raise
        pytest.skip(f"needs {error.name}")


@pytest.mark.parametrize("name", MODULES)
def test_a_benchmark_imports_and_repeats_each_of_its_stored_tables(name):
    module, path = load(name), RESULTS.joinpath(*name.split(".")[1:]).with_suffix(".json")
    assert set(tables_in(path)) <= set(getattr(module, "TABLES", ()))


def test_every_file_of_the_store_has_a_benchmark_and_every_table_its_own_name():
    files = list(RESULTS.rglob("*.json"))
    assert {".".join(["benchmarks", path.parent.name, path.stem]) for path in files} <= set(MODULES)
    assert len(docs.stored_tables()) == sum(len(tables_in(path)) for path in files)
    for table in docs.stored_tables().values():
        assert table.method and table.machine and {len(row) for row in table.rows} == {len(table.header)}


def test_the_docs_agree_with_the_store():
    assert [page.name for page, _ in docs.changes()] == [], "run `bash benchmarks/run.sh docs`"


def test_only_what_is_between_the_markers_is_rewritten():
    page = (
        "Before.\n<!-- table: one -->\n| old |\n<!-- end of table -->\n"
        "Between.\n<!-- table: one, without method -->\n<!-- end of table -->\nAfter.\n"
    )
    table = "| Model | BLEU |\n| --- | --- |\n| a\\|b | 1.50 |\n\n"
    expected = (
        f"Before.\n<!-- table: one -->\n{table}One seed. Machine: a CPU.\nFrom `bash benchmarks/run.sh mine`.\n\n"
        f"<!-- end of table -->\nBetween.\n<!-- table: one, without method -->\n{table}<!-- end of table -->\nAfter.\n"
    )
    assert docs.rewritten(page, {"one": TABLE}) == expected == docs.rewritten(expected, {"one": TABLE})


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("<!-- table: two -->\n<!-- end of table -->\n", "has no table two"),
        ("<!-- table: one -->\nProse.\n<!-- table: one -->\n<!-- end of table -->\n", "does not follow it"),
        ("<!-- table: one, bare -->\n<!-- end of table -->\n", "misspelt"),
    ],
)
def test_a_wrong_marker_is_refused(page, message):
    with pytest.raises(ValueError, match=message):
        docs.rewritten(page, {"one": TABLE})


def test_a_measurement_is_made_once_and_a_table_names_its_machine(tmp_path):
    def store(again=False):
        return Store(tmp_path / "mine.json", {"one": "A\n  method."}, "the command", again)

    figures = {"text": 'a "[\n]" ±', "curve": [1.5, 2], "points": [{"x": [1]}, {}], "none": []}
    store().put("run", figures, "an older machine")
    first = store()
    assert first.measured("run", pytest.fail) == figures
    assert first.put_table("one", ["A"], [[1]]) == Table(["A"], [["1"]], "A method.", "the command", "an older machine")
    second = store(again=True)
    assert [second.measured("run", lambda: 2), second.measured("run", pytest.fail)] == [2, 2]
    assert "torch" in second.put_table("one", ["A"], [[2]]).machine
    assert tables_in(tmp_path / "mine.json")["one"].rows == [["2"]]


def test_the_stored_tables_follow_from_the_stored_measurements(tmp_path):
    results = load("benchmarks.quality.results")
    shutil.copy(RESULTS / "quality/results.json", copy := tmp_path / "results.json")
    results.record_all(Store(copy, results.TABLES, "bash benchmarks/run.sh results"))
    made, stored = (
        {name: one.markdown() for name, one in tables_in(path).items()}
        for path in (copy, RESULTS / "quality/results.json")
    )
    assert made == stored


def test_each_experiment_file_names_data_that_can_be_made(monkeypatch):
    grids = load("benchmarks.quality.grids")
    monkeypatch.setenv("GTRANS_RUNS", "/runs")
    named = {system.data for file in grids.FILES.values() for system in read_design(file).systems.values()}
    assert named == {f"/runs/{name}/data" for name in grids.PREPARE}


def test_each_variant_of_v2_lacks_one_part(monkeypatch):
    monkeypatch.setenv("GTRANS_RUNS", "/runs")

    def model(system):
        flags = ["data", *system.flags, "--lr", "1"]
        args = options.parse_args_and_arch(options.get_training_parser(), flags)
        return {item.name: getattr(args, item.name) for item in fields(GTransConfig)}

    systems = read_design(ROOT / "benchmarks/experiments/v2-parts.yaml").systems
    whole = model(systems["GTrans v2"])
    variants = [model(system) for name, system in systems.items() if "without" in name]
    changed = [[key for key in whole if whole[key] != variant[key]] for variant in variants]
    parts = V2.keys() - {"residual", "encoder_group_layers", "decoder_group_layers"}
    assert sorted(changed) == [[part] for part in sorted(parts)]


def test_the_figures_show_the_stored_points(plots, monkeypatch, tmp_path):
    figures, curves = load("benchmarks.figures"), []
    draw = figures.draw_lines
    monkeypatch.setattr(
        figures, "draw_lines", lambda axes, lines, *labels: [curves.append(lines), draw(axes, lines, *labels)]
    )
    assert figures.draw_record(tmp_path / "record.png") and figures.draw_length(tmp_path / "length.png")
    course = read(RESULTS / "quality/results.json")["measurements"]["record"]["figures"]["course"]
    assert list(curves[0]["examples/record.sh"].values()) == [point["BLEU"] for point in course]
    assert f"{curves[1]['ByteNet'][200]:.2f}" == docs.stored_tables()["length"].rows[0][1]


@pytest.mark.parametrize(("folder", "batch_size"), [("data", 64), ("data", 1), ("onnx", 64)])
def test_the_timed_search_reaches_the_forced_length(released, folder, batch_size):
    if folder == "onnx":
        pytest.importorskip("onnxruntime")
    model = (released / "onnx",) if folder == "onnx" else (released / "data", released / "gtrans.pt")
    assert load("benchmarks.speed.workers").search(model, ["Der Hund.", "Die Katze schläft."], batch_size, True) > 0


def test_a_peers_engine_leaves_the_next_one_all_its_threads(monkeypatch, tmp_path):
    def translator(folder, intra_threads, **_):
        torch.set_num_threads(intra_threads)  # as CTranslate2 does, through OpenMP

    monkeypatch.setitem(sys.modules, "ctranslate2", SimpleNamespace(Translator=translator))
    deploy, before = load("benchmarks.speed.deploy"), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        deploy._ctranslate2(tmp_path, "int8", **deploy.fastest_threads(1000, 64, "int8"))
        assert deploy.fastest_threads(1000, 64, "int8")["inter_threads"] == 2
    finally:
        torch.set_num_threads(before)


def test_a_peers_batch_grows_from_its_trial_to_its_run():
    grown = load("benchmarks.quality.scarce").for_longer_run
    assert [grown(512, times, 10**6) for times in (0.2, 1, 5, 20, 1e6)] == [512, 512, 1024, 2048, 8192]
    assert [grown(512, 20, updates) for updates in (100, 7999, 8000, 20_000)] == [512, 512, 1024, 2048]


def test_the_stock_peers_processes_never_import_our_package():
    modules = ["speed.speed", "speed.deploy", "speed.decoding", "speed.student", "gpu.speed", "gpu.__main__"]
    imports = "; ".join(f"import benchmarks.{name}" for name in modules)
    check = f"{imports}; import sys; sys.exit('gtrans_plugin' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0


def test_an_unknown_benchmark_gets_the_list():
    result = subprocess.run(["bash", ROOT / "benchmarks/run.sh", "workers"], capture_output=True, text=True)
    names = result.stderr.split()[-2].split("|")
    assert result.returncode == 1 and {"docs", "speed", "forms"} <= set(names) and len(names) == len(set(names))
