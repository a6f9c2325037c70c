"""What every architecture must do. Registering one in the package is enough to put it here."""

import copy
import io
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import fields
from functools import cache, partial
from hashlib import sha256

import pytest
import torch
from fairseq import checkpoint_utils
from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_REGISTRY
from fairseq.sequence_scorer import SequenceScorer
from support.building import (
    TASK,
    build,
    collate,
    gradients,
    inputs_of,
    log_probs,
    loss_of,
    make_batch,
    make_pairs,
    needs_gpu,
    parse,
    shake,
    task_for,
)
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

from gtrans_plugin import ByteNetModel, InputError
from gtrans_plugin.models.base import TranslationModel
from gtrans_plugin.models.transformer import TransformerCore
from gtrans_plugin.models.transformer_config import TransformerConfig
from gtrans_plugin.options import SWITCH, flag_name

pytestmark = pytest.mark.slow

ARCHITECTURES = [name for name, cls in ARCH_MODEL_REGISTRY.items() if cls.__module__.startswith("gtrans_plugin")]
FAMILIES = {ARCH_MODEL_REGISTRY[name]: name for name in reversed(ARCHITECTURES)}

# Each architecture is shrunk by those of these flags that it has.
SMALL = {
    "encoder_embed_dim": 32,
    "encoder_ffn_embed_dim": 48,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_layers": 3,
    "decoder_layers": 3,
    "encoder_group_layers": 2,
    "decoder_group_layers": 2,
    "source_layers": 2,
    "inner_dim": 20,
    "max_dilation": 4,
    "embed_dim": 24,
    "hidden_dim": 48,
    "maxout_dim": 24,
    "output_dim": 32,
    "gru_init": "scaled",
    "dropout": 0,
    "head_dropout": 0,
}
VARIANTS = [
    "gtrans_tiny --group-mix logit --residual pre --decoder-embed-dim 16",
    "gtrans_tiny --residual admin --encoder-group-type dense --decoder-group-type sparse --share-all-embeddings",
    "gtrans_tiny --decoder-group-type sparse --fade-in 1000",
    "gtrans_tiny --encoder-group-type none --decoder-group-type channels --word-shortcut --value-fusion",
    "admin_tiny --residual pre --rotary-positions --swiglu --qk-norm --decoder-embed-dim 16 --interleaved-decoder",
    "gtrans_tiny --share-all-embeddings --source-fusion lexical --ssru-decoder --residual admin",
    "gtrans_v2_tiny --share-all-embeddings --source-fusion copy --ssru-decoder",
    "imported_t5 --gated-ffn --head-dim 12 --untied-output --output-bias --source-prefix w1 --target-prefix <s>",
    "bytenet_tiny --block multiplicative --unfold-a 1 --share-all-embeddings --embed-ngrams 3 --ngram-rows 50",
    "bytenet_tiny --recurrent decoder",
    "bytenet_tiny --recurrent both --unfold-b 2 --column-step 1.3",
    "gru_encdec_tiny --gru-cell torch --share-all-embeddings",
]
IN_TEST_IMPORT = ("source_prefix", "target_prefix", "language_symbols", "published", "output_bias", "distance_reach")
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def family_of(case):
    return ARCH_MODEL_REGISTRY[case.split()[0]]


@cache
def config_of(case):
    """The settings of an architecture with these flags, without the time that fairseq's whole parser takes."""
    architecture, *flags = case.split()
    parser = ArgumentParser()
    family_of(case).add_args(parser)
    args = parser.parse_known_args(flags)[0]  # the length limits are the task's flags
    ARCH_CONFIG_REGISTRY[architecture](args)
    return family_of(case).config_class.from_args(args)


def shrunk(case):
    architecture, *flags = case.split()
    names = vars(config_of(case)).keys() - config_of(case).idle_flags().keys()
    sizes = [f"{flag_name(name)} {value}" for name, value in SMALL.items() if name in names]
    return " ".join([architecture, *sizes, *flags])


def small(case):
    return f"--arch {shrunk(case)}"


# Most presets differ only in size, so they shrink to the same model. The first of them stands for all.
EVERY_CASE = ARCHITECTURES + VARIANTS
SETTINGS = {case: repr(config_of(shrunk(case))) for case in EVERY_CASE}
FIRST_WITH = {settings: case for case, settings in reversed(SETTINGS.items())}
CASES = [case for case in EVERY_CASE if FIRST_WITH[SETTINGS[case]] == case]
TRANSLATORS = [case for case in CASES if issubclass(family_of(case), TranslationModel)]
TRANSFORMERS = [case for case in CASES if issubclass(family_of(case), TransformerCore)]


def translates(model):
    return isinstance(model, TranslationModel)


@cache
def training_batches(counting):
    torch.manual_seed(1)
    return [make_batch(32, counting=counting) for _ in range(300)]


def save_trained_weights(case, path):
    """Trains until the output depends on the source and the prefix."""
    batches = training_batches(counting=not issubclass(family_of(case), TranslationModel))
    torch.manual_seed(1)
    model = build(small(case)).train()
    optimizer = torch.optim.Adam(model.parameters(), lr=4e-3, fused=True)
    for batch in batches[: 300 if isinstance(model, ByteNetModel) else 100]:  # reversing is hard without attention
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        optimizer.step()
    torch.save(model.state_dict(), path)


@pytest.fixture(scope="session")
def trained(once):
    """Gives a case's trained model. All of pytest's workers share one training of each."""

    @cache
    def load(case):
        name = f"contract-{sha256(SETTINGS[case].encode()).hexdigest()[:12]}"
        model = build(small(case))
        model.load_state_dict(torch.load(once(name, partial(save_trained_weights, case))))
        return model

    return lambda case: load(FIRST_WITH[SETTINGS[case]])


def pytest_generate_tests(metafunc):
    """Runs a test that has a `device` on the CPU, and on a GPU if there is one or `-m cuda` asks for the list."""
    if "device" in metafunc.fixturenames:
        is_for_gpu = torch.cuda.is_available() or metafunc.config.option.markexpr == "cuda"
        metafunc.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)] if is_for_gpu else ["cpu"])


@pytest.fixture(params=CASES)
def case(request):
    return request.param


@pytest.fixture
def model(trained, case, device):
    model = copy.deepcopy(trained(case)).to(device)
    torch.manual_seed(0)  # the same, whether or not this test had to train it
    return model


def test_the_weights_are_trained_enough_to_matter(model, device):
    batch = make_batch(32, counting=not translates(model), device=device)
    right = loss_of(model, batch, label_smoothing=0)
    read = "src_tokens" if translates(model) else "prev_output_tokens"
    batch["net_input"][read] = batch["net_input"][read].roll(1, dims=0)
    assert loss_of(model, batch, label_smoothing=0) > 1.5 * right


@torch.no_grad()
def test_no_output_depends_on_a_later_target_token(model, device):
    batch = make_batch(device=device)
    prefix, before = batch["net_input"]["prev_output_tokens"], model(**inputs_of(model, batch))[0]
    for position in range(prefix.size(1) - 1, 0, -1):
        prefix[:, position] = torch.randint_like(prefix[:, 0], 4, 20)
        after = model(**inputs_of(model, batch))[0]
        assert_close(after[:, :position], before[:, :position], **CLOSE)
        assert not torch.allclose(after[:, position], before[:, position])


def test_predictions_are_normalised(model, device):
    totals = log_probs(model, make_batch(device=device)).exp().sum(dim=1)
    assert_close(totals, torch.ones_like(totals))


@pytest.mark.parametrize("first", [1, 3])
@torch.no_grad()
def test_incremental_decoding_equals_full_decoding(model, device, first):
    batch, encoder = make_batch(device=device), getattr(model, "encoder", None)
    prefix, full = batch["net_input"]["prev_output_tokens"], model(**inputs_of(model, batch))[0]
    encoder_out, state, seen = encoder and encoder(batch["net_input"]["src_tokens"]), {}, 0
    for length in range(first, prefix.size(1) + 1):
        step = model.decoder(prefix[:, :length], encoder_out=encoder_out, incremental_state=state)[0]
        assert_close(step, full[:, seen:length], **CLOSE)
        seen = length
        order = torch.randint(len(prefix), (len(prefix),), device=device)
        prefix, full = prefix[order], full[order]
        encoder_out = encoder and encoder.reorder_encoder_out(encoder_out, order)
        model.decoder.reorder_incremental_state_scripting(state, order)


@pytest.mark.parametrize("left_pad_target", [False, True])
@pytest.mark.parametrize("left_pad_source", [False, True])
@torch.no_grad()
def test_padding_side_and_batch_change_nothing(model, device, left_pad_source, left_pad_target):
    pairs = make_pairs(6)
    batch = collate(pairs, device, left_pad_source=left_pad_source, left_pad_target=left_pad_target)
    alone = [log_probs(model, collate([pairs[index]], device)) for index in batch["id"].tolist()]
    assert_close(log_probs(model, batch), torch.cat(alone), **CLOSE)


@pytest.mark.parametrize("case", TRANSLATORS)
@pytest.mark.parametrize("stock_search", ["0", "1"])
def test_search_scores_equal_rescoring(model, device, stock_search, monkeypatch):
    monkeypatch.setenv("GTRANS_STOCK_SEARCH", stock_search)
    pairs = make_pairs(6)
    batch = collate(pairs, device)
    results = TASK.build_generator([model], Namespace(beam=4, max_len_b=12)).generate([model], batch)
    for index, hypotheses in zip(batch["id"].tolist(), results, strict=True):
        again = collate([(pairs[index][0], found["tokens"].cpu()) for found in hypotheses], device)
        rescored = SequenceScorer(TASK.target_dictionary).generate([model], again)
        for rank, (scored,) in zip(again["id"].tolist(), rescored, strict=True):
            assert_close(hypotheses[rank]["positional_scores"], scored["positional_scores"], **CLOSE)
            assert_close(hypotheses[rank]["score"], scored["score"], **CLOSE)


@pytest.mark.parametrize("case", TRANSLATORS)
@torch.no_grad()
def test_a_shortlist_of_every_word_gives_the_same_scores_in_its_own_order(model, device):
    source, tokens = make_batch(device=device)["net_input"]["src_tokens"], torch.randint(4, 20, (8, 1), device=device)
    words = torch.cat([torch.arange(4), 4 + torch.randperm(16)]).to(device)
    whole, narrowed = model.start_search(source, beam=1), model.start_search(source, beam=1).narrowed(words)
    for step in (torch.full_like(tokens, 2), tokens):
        assert_close(narrowed.step(step).values, whole.step(words[step]).values[:, :, words], **CLOSE)


def reloaded(model, args):
    """Through a file, safe loading, and the function that fairseq-generate uses."""
    file = io.BytesIO()
    torch.save({"flags": args, "model": model.state_dict()}, file)
    file.seek(0)
    saved = torch.load(file, weights_only=True, map_location="cpu")
    state = {"cfg": Namespace(model=saved["flags"]), "model": saved["model"]}
    return checkpoint_utils.load_model_ensemble([__file__], task=task_for(args.arch), state=state)[0][0].eval()


@pytest.mark.parametrize("case", EVERY_CASE)
def test_save_and_reload_changes_nothing(model, case, device):
    batch = make_batch(device=device)
    again = reloaded(model, parse(small(case))).to(device)
    assert torch.equal(log_probs(again, batch), log_probs(model, batch))
    assert torch.equal(log_probs(again.train(), batch), log_probs(model.train(), batch))


def test_a_deep_copy_is_independent(model, device):
    batch = make_batch(device=device)
    twin, before = copy.deepcopy(model), log_probs(model, batch)
    shake(model)
    assert torch.equal(log_probs(twin, batch), before)


def test_every_parameter_gets_a_gradient(model, device):
    found = gradients(model.train(), loss_of(model, make_batch(device=device)))
    for name, _ in model.named_parameters():
        # Softmax ignores a shift of all its inputs, so the keys' bias has a gradient of zero.
        assert found[name].isfinite().all() and (found[name].any() or name.endswith("k_proj.bias")), name


@pytest.mark.parametrize("autocast", [False, True], ids=["weights", "autocast"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_runs(model, device, dtype, autocast):
    batch = make_batch(device=device)
    exact = loss_of(model.train(), batch)
    model = model if autocast else model.to(dtype)
    with torch.autocast(device, dtype, enabled=autocast):
        loss = loss_of(model, batch)
    assert loss.dtype == torch.float32
    assert_close(loss, exact, rtol=0.03, atol=0)
    assert all(grad.isfinite().all() for grad in gradients(model, loss).values())
    if not translates(model):
        return
    with torch.autocast(device, dtype, enabled=autocast):
        results = TASK.build_generator([model], Namespace(beam=2, max_len_b=8)).generate([model], batch)
    assert all(found[0]["score"].dtype == torch.float32 and found[0]["score"] < 0 for found in results)


# A loss sees only the groups' features and the way to mix them, so three models stand for all under the second one.
@pytest.mark.parametrize(
    ("case", "group_loss"),
    [
        *((case, "weighted") for case in CASES),
        *((case, "mixture") for case in ("gtrans_tiny", "gtrans_tiny --group-mix logit", "gru_encdec_tiny")),
    ],
)
def test_no_tensor_is_made_on_the_wrong_device(case, group_loss):
    """Fake tensors have devices but no values, so this also fails on any wait for the device."""
    model, batch = build(small(case) + " --dropout 0.1"), make_batch()
    with FakeTensorMode(allow_non_fake_inputs=True):

        def move(tensor):
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")

        for module in model.modules():
            for name, value in module.named_parameters(recurse=False):
                setattr(module, name, torch.nn.Parameter(move(value)))
            for name, value in module.named_buffers(recurse=False):
                setattr(module, name, move(value))
        batch = tree_map_only(torch.Tensor, move, batch)
        inputs = batch["net_input"]
        loss_of(model.train(), batch, group_loss=group_loss).backward()
        with torch.no_grad():
            outputs = [
                model.eval()(**inputs_of(model, batch))[0],
                *(parameter.grad for parameter in model.parameters()),
            ]
            if translates(model):
                beams, last = model.start_search(inputs["src_tokens"], beam=2), inputs["prev_output_tokens"]
                beams.step(last[:, :1])
                beams.follow(last[:, :2])
                beams.shrink(4, last[0, :1], last[0, :1])
                outputs.append(beams.step(last[:4, :2]).values)
    assert {output.device.type for output in outputs} == {"meta"}


def other_values(config):
    """Each flag with other values than it has. Those that need a file are in test_pretrained.py and test_bart.py."""
    for item in fields(config):
        kind, value = item.metadata["kind"], getattr(config, item.name)
        options = kind.parser_options
        if config.facts()[item.name].needs_file or item.name in IN_TEST_IMPORT:
            others = []
        elif options.get("type") is int:
            others = [1 if value is None else value // 2 or 2]
        elif options.get("type") is float:
            others = [0.25 if kind.allows(0.25) else 1.5]
        else:
            others = [True] if kind is SWITCH else options.get("choices", ["1"])
        yield from ((item.name, other) for other in others if other != value)


def with_flag(case, name, value):
    return f"{case} {flag_name(name)} {'' if value is True else value}"


def flag_cases():
    """Each model flag of each family with another value, and one other flag if it needs that to have an effect."""
    for architecture in FAMILIES.values():
        changes = list(other_values(config_of(shrunk(architecture))))
        cases = [architecture, *(with_flag(architecture, *change) for change in changes)]
        for name, value in changes:
            if architecture.startswith("imported") and name in TransformerConfig.facts() and name != "activation_fn":
                continue  # `admin` has it too
            case = next(case for case in cases if has_effect(case, name, value))
            yield pytest.param(case, name, value, id=f"{architecture}-{name}-{value}")


def has_effect(case, name, value):
    with suppress(InputError):  # the case's own flag has none, or this one needs another
        return name not in config_of(case).idle_flags() and config_of(shrunk(with_flag(case, name, value)))


def behaviour(model):
    """Everything that a flag can change: the weights, the output, the limits, the tensors kept for backward."""
    torch.manual_seed(2)
    batch, kept = make_batch(), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(1) or tensor, lambda x: x):
        output = log_probs(model.train(), batch)
    return [p.shape for p in model.parameters()], output.tolist(), model.max_positions(), len(kept)


def seeded(flags):
    torch.manual_seed(1)
    return shake(build(flags))


@cache
def usual_behaviour(case):
    return behaviour(seeded(small(case)))


@pytest.mark.parametrize(("case", "name", "value"), list(flag_cases()))
def test_every_flag_takes_effect_and_survives_the_checkpoint(case, name, value):
    flags = small(with_flag(case, name, value))
    changed = seeded(flags)
    expected = behaviour(changed)
    assert expected != usual_behaviour(case)
    again = reloaded(changed, parse(flags))
    assert getattr(again.config, name) == value
    assert behaviour(again) == expected


@pytest.mark.parametrize("case", TRANSFORMERS)
@pytest.mark.parametrize(("early_stop", "nbest", "max_length"), [(False, 4, 12), (True, 2, 3)])
def test_the_onnx_graph_finds_the_torch_searchs_hypotheses(trained, case, early_stop, nbest, max_length):
    runtime = pytest.importorskip("onnxruntime")
    from gtrans_plugin.export.onnx.folder import Search, onnx_model

    model = copy.deepcopy(trained(case))
    torch.manual_seed(0)
    batch = make_batch(24)
    generator = TASK.build_generator([model], Namespace(beam=4, max_len_b=max_length, lenpen=0.7))
    generator.stop_after = nbest if early_stop else None
    expected = generator.generate([model], batch)

    search = Search(model, [2], {"beam": 4, "lenpen": 0.7, "max_length": max_length}, 1023, early_stop)
    session = runtime.InferenceSession(onnx_model(search, {}).SerializeToString())
    inputs = {"source": batch["net_input"]["src_tokens"], "nbest": torch.tensor([nbest])}
    tokens, scores = session.run(None, {name: value.numpy() for name, value in inputs.items()})
    found = [[path[: path.index(2) + 1] for path in paths] for paths in tokens.tolist()]
    assert found == [[one["tokens"].tolist() for one in best[:nbest]] for best in expected]
    assert_close(
        torch.tensor(scores), torch.tensor([[one["score"] for one in best[:nbest]] for best in expected]), **CLOSE
    )
