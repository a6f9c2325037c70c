"""`--compile`: how many graphs it takes, and that they compute what the layers do. Only one test waits for Inductor."""

import copy
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
import torch
from support.building import SIZE, TASK, build, collate, gradients, loss_of, make_batch, parse, shake
from support.commands import ROOT, SCHEDULE, USER_DIR, last_weights, refused, run, train
from torch._dynamo.utils import counters
from torch.testing import assert_close

from gtrans_plugin import InputError
from gtrans_plugin.nn import compiling
from gtrans_plugin.store.checkpoint import read_checkpoint

pytestmark = pytest.mark.slow

SMALL = f"{SIZE} --encoder-layers 3 --decoder-layers 3 --dropout 0.2 --attention-dropout 0.1"
V2 = f"--arch gtrans_v2_tiny {SMALL}"
# With so large an epsilon, Adam does not magnify the rounding of gradients that are nearly 0.
SHALLOW = f"{V2} --encoder-layers 1 --decoder-layers 1 --attention-dropout 0 --adam-eps 1e-3 --disable-validation --cpu"
QUICK_COMPILER = "config.cpp.vec_isa_ok = False; config.compile_threads = 1"  # vector code takes twice as long


@pytest.fixture(autouse=True)
def tracing_alone(monkeypatch):
    monkeypatch.setattr(compiling, "BACKEND", "eager")
    monkeypatch.setattr(compiling, "_known_kinds", set())
    compiling._compiled.cache_clear()
    torch.compiler.reset()
    counters.clear()
    yield
    compiling._compiled.cache_clear()


def compiled(model):
    twin = copy.deepcopy(model)
    twin.encoder.compiles = twin.decoder.compiles = True
    return twin


def batch_of(sentences, source_length, target_length):
    """The last sentence is short, so that there is padding."""
    lengths = [(source_length, target_length)] * (sentences - 1) + [(1, 1) if sentences > 1 else (3, 4)]
    words = len(TASK.source_dictionary)
    return collate([tuple(torch.randint(4, words, (length,)) for length in pair) for pair in lengths])


def seeded_step(model, batch):
    torch.manual_seed(2)
    loss = loss_of(model, batch)
    return loss, gradients(model, loss)


def test_four_whole_graphs_serve_every_batch():
    """A stack's first layer has no values to fuse, so it has a graph of its own. The first sizes are all the width."""
    model = shake(build(f"{V2} --checkpoint-activations")).double().train()
    twin = compiled(model)
    for shape in [(16, 16, 16), (1, 3, 4), (2, 1, 8), (2, 2, 1), (2, 2, 2), *product((3, 24), (2, 17), (8, 33))]:
        batch = batch_of(*shape)
        assert_close(seeded_step(twin, batch), seeded_step(model, batch))
    loss_of(twin.eval(), batch)
    assert not counters["graph_break"] and counters["stats"]["unique_graphs"] == 4


def test_a_compiled_layer_gives_its_attention_to_another_criterion():
    model = shake(build(f"{V2} --decoder-layers 1 --dropout 0 --attention-dropout 0 --checkpoint-activations")).train()
    inputs, twin = batch_of(3, 4, 5)["net_input"], compiled(model)
    twin.encoder.compiles = False
    found = [gradients(one, one(**inputs)[1]["attn"][0].square().sum()) for one in (model, twin)]
    assert_close(*found)
    assert found[1]["decoder.layers.0.encoder_attn.q_proj.weight"].any()


def test_one_graph_serves_an_ssru_at_every_length(monkeypatch):
    monkeypatch.setattr(compiling, "BACKEND", "aot_eager")  # which traces the scan's gradient too
    flags = f"{V2} --encoder-layers 1 --ssru-decoder --share-all-embeddings --source-fusion copy"
    model = shake(build(flags)).double().train()
    twin = compiled(model)
    twin.encoder.compiles = False
    for shape in [(3, 5, 7), (4, 9, 3), (2, 2, 33)]:
        batch = batch_of(*shape)
        assert_close(seeded_step(twin, batch), seeded_step(model, batch))
    assert not counters["graph_break"] and counters["stats"]["unique_graphs"] == 1


def test_threads_share_a_graph_and_a_hook_on_one_layer_is_still_called():
    encoder, calls = compiled(build(f"--arch gtrans_tiny {SMALL}")).encoder.train(), []
    encoder.layers[2].self_attn.q_proj.register_forward_hook(lambda *_: calls.append(1))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(encoder, [make_batch()["net_input"]["src_tokens"] for _ in range(2)]))
    assert calls == [1, 1] and counters["stats"]["unique_graphs"] == 1


@pytest.mark.parametrize("architecture", ["gru_encdec_tiny", "transformer"])
def test_other_families_refuse_it(architecture):
    with pytest.raises(InputError, match=f"--compile works with .* not with --arch {architecture};"):
        parse(f"--arch {architecture} --compile")


def test_without_a_compiler_one_line_says_so(data, tmp_path):
    flags = [data, USER_DIR, SCHEDULE, SHALLOW, "--compile --save-dir", tmp_path]
    before = f"import torch._inductor.config as config; config.cpp.cxx = ({str(tmp_path / 'absent')!r},)"
    message = refused("fairseq-train", *flags, before=before, env={"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")})
    assert "--compile needs a C++ compiler" in message and not list(tmp_path.glob("*.pt"))


def test_inductor_takes_the_same_updates_and_its_checkpoint_resumes_without_it(data, tmp_path):
    flags = f"{SHALLOW} --log-interval 1 --max-update 4"
    checked = f"""import atexit, torch._inductor.config as config; from torch._dynamo.utils import counters
{QUICK_COMPILER}
atexit.register(lambda: print("graphs:", counters["stats"]["unique_graphs"], len(counters["graph_break"])))"""
    runs = [train(data, tmp_path / "eager", flags), train(data, tmp_path / "own", flags, "--compile", before=checked)]
    eager, own = ([float(update["loss"]) for update in one.logged("train_inner")] for one in runs)
    assert len(own) == 4 and own == pytest.approx(eager, abs=2e-3)
    assert "graphs: 3 0" in runs[1].out  # one for each stack, and the trial
    assert_close(last_weights(tmp_path / "own"), last_weights(tmp_path / "eager"), atol=1e-4, rtol=0)

    assert "compile" not in vars(read_checkpoint(tmp_path / "own/checkpoint_last.pt")["cfg"]["model"])
    resumed = run(
        "fairseq-train", data, USER_DIR, "--save-dir", tmp_path / "own", "--max-update 5 --num-workers 0 --cpu"
    )
    assert "compiled" not in resumed.out and resumed.logged("train_inner")[-1]["num_updates"] == "5"


def test_hydra_takes_it_in_the_models_section(data, tmp_path):
    command = ["fairseq-hydra-train --config-name gtrans_tiny --config-dir", ROOT / "examples"]
    command += [f"task.data={data} checkpoint.save_dir={tmp_path} hydra.run.dir={tmp_path} +model.compile=true"]
    command += ["dataset.max_tokens=100 dataset.num_workers=0 optimization.max_update=1"]
    before = "import torch; torch.compile = lambda function, **_: print('compiling', function.__qualname__) or function"
    assert "compiling DecoderLayer.forward" in run(*command, before=before).out
    assert "compile" not in read_checkpoint(tmp_path / "checkpoint_last.pt")["cfg"]["model"]
