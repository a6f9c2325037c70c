"""ByteNet against its equations, written for one sentence with torch's own convolution."""

import math
from fractions import Fraction

import pytest
import torch
import torch.nn.functional as F
from support.building import TASK, build, collate, log_probs, make_pairs, parse, shake
from torch.testing import assert_close

from gtrans_plugin import InputError
from gtrans_plugin.nn.bytenet import NGramEmbedding
from gtrans_plugin.nn.convolution import DilatedConv
from gtrans_plugin.nn.step_cache import StepCache

SMALL = "--inner-dim 6 --decoder-layers 4 --max-dilation 4 --dropout 0"
TRANSLATOR = f"--arch bytenet_tiny {SMALL} --encoder-layers 4"


def convolve(x, weight, bias, dilation, causal):
    """[length, width], and a weight whose inputs are the taps side by side."""
    kernel = weight.size(1) // x.size(1)
    reach = (kernel - 1) * dilation
    padded = F.pad(x.T, (reach, 0) if causal else (reach // 2, reach // 2))
    return F.conv1d(padded, weight.view(-1, kernel, x.size(1)).transpose(1, 2), bias, dilation=dilation).T


def multiplicative_unit(h, unit, dilation, causal):
    taps = unit.conv.taps
    g1, g2, g3, u = (
        convolve(h, weight, bias, dilation, causal)
        for weight, bias in zip(taps.weight.chunk(4), taps.bias.chunk(4), strict=True)
    )
    return g1.sigmoid() * torch.tanh(g2.sigmoid() * h + g3.sigmoid() * u.tanh())


def blocks(x, stack, kind, causal):
    for block, dilation in zip(stack.blocks, [1, 2, 4, 1], strict=True):
        first_norm, _, down, second_norm, _ = block.down
        h = second_norm(down(first_norm(x).relu())).relu()
        if kind == "relu":
            taps = block.dilated.taps
            h = block.up[0](convolve(h, taps.weight, taps.bias, dilation, causal)).relu()
        else:
            h = multiplicative_unit(multiplicative_unit(h, block.dilated, dilation, causal), block.up[0], 1, causal)
        x = x + block.up[-2](h)
    return x


def lstm(x, layer):
    h = c = x.new_zeros(layer.hidden_size)
    states = []
    for row in x:
        i, f, g, o = (layer.weight_ih_l0 @ row + layer.bias_ih_l0 + layer.weight_hh_l0 @ h + layer.bias_hh_l0).chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        states.append(h)
    return torch.stack(states)


def embed(side, tokens, config):
    rows = []
    for end, token in enumerate(tokens.tolist()):
        backwards = tokens.tolist()[end::-1] + [0] * config.embed_ngrams
        row = side.embed_tokens.weight[token]
        for n in range(2, config.embed_ngrams + 1):
            number = sum((one + 1) * 1_000_003 ** (n - 1 - place) for place, one in enumerate(backwards[:n]))
            row = row + side.ngrams.table.weight[number % (2**31 - 1) % config.ngram_rows] / (config.embed_ngrams - 1)
        rows.append(row)
    return torch.stack(rows) * 12**0.5


def encode(model, source):
    config, stack = model.config, model.encoder.stack
    columns = math.ceil(Fraction(str(config.unfold_a)) * len(source) + Fraction(str(config.unfold_b)))
    x = F.pad(embed(model.encoder, source, config), (0, 0, 0, columns - len(source)))
    if config.recurrent != "both":
        return blocks(x, stack, config.block, causal=False)
    for forwards, backwards in zip(stack.forwards, stack.backwards, strict=True):
        x = x + torch.cat([lstm(x, forwards), lstm(x.flip(0), backwards).flip(0)], dim=1)
    return x


def naive(model, source, target):
    decoder = model.decoder
    x = embed(decoder, target.roll(1), model.config)
    if hasattr(model, "encoder"):
        columns = encode(model, source)
        for position in range(len(x)):
            if (column := math.floor(position * Fraction(str(model.config.column_step)))) < len(columns):
                x[position] += columns[column]
    if getattr(model.config, "recurrent", "none") == "none":
        x = blocks(x, decoder.stack, model.config.block, causal=True)
    else:
        for layer in decoder.stack.layers:
            x = x + lstm(x, layer)
    return (decoder.head[0](x).relu() @ decoder.output_projection.weight.T).log_softmax(dim=1)


@pytest.mark.parametrize(
    "flags",
    [
        TRANSLATOR,
        f"{TRANSLATOR} --block multiplicative --kernel-size 5 --unfold-a 1.5 --unfold-b 2 --share-all-embeddings",
        f"{TRANSLATOR} --column-step 1.4 --unfold-b 3 --embed-ngrams 5 --ngram-rows 97",
        "--arch bytenet_tiny --inner-dim 6 --encoder-layers 4 --max-dilation 4 --dropout 0 --recurrent decoder",
        "--arch bytenet_tiny --inner-dim 6 --dropout 0 --recurrent both",
        f"--arch bytenet_lm_tiny {SMALL}",
        f"--arch bytenet_lm_tiny {SMALL} --block relu --kernel-size 2",
        f"--arch bytenet_lm_tiny {SMALL} --embed-ngrams 3 --ngram-dropout 0.5",
    ],
)
@torch.no_grad()
def test_it_equals_the_equations(flags):
    model = shake(build(flags)).double()
    pairs = [(source, torch.cat([target[:-1]] * 3 + [target[-1:]])) for source, target in make_pairs(6)]  # past the end
    batch = collate(pairs)
    expected = torch.cat([naive(model, *pairs[index]) for index in batch["id"].tolist()])
    assert_close(log_probs(model, batch), expected.float())


def test_training_drops_whole_ngrams_one_by_one_and_keeps_their_mean():
    ngrams = NGramEmbedding(order=3, rows=50, width=4, dropout=0.25)
    torch.nn.init.ones_(ngrams.table.weight)
    x = ngrams(torch.randint(20, (100, 200)))
    assert torch.equal(x, x[..., :1].expand_as(x))
    values, counts = x.unique(return_counts=True)
    assert_close(values, torch.tensor([0, 0.5, 1]) / 0.75)  # neither of the two n-grams, one, or both
    assert_close(counts / x.numel(), torch.tensor([1, 6, 9]) / 16, atol=0.02, rtol=0)


def test_ngrams_step_by_step_survive_a_search_that_overwrites_its_tokens():
    ngrams, past = NGramEmbedding(order=3, rows=50, width=4), StepCache()
    torch.nn.init.normal_(ngrams.table.weight)
    tokens = torch.randint(4, 20, (3, 6))
    for step, expected in zip(tokens.split(1, dim=1), ngrams(tokens).split(1, dim=1), strict=True):
        assert_close(ngrams(step, past), expected)
        past.end_step(step)
        step.zero_()


@pytest.mark.parametrize("time_first", [False, True])
@pytest.mark.parametrize("length", [1, 4, 5, 19])
@pytest.mark.parametrize(("kernel", "causal"), [(3, False), (5, False), (2, True), (3, True)])
def test_a_convolution_and_its_gradients_are_torchs(kernel, causal, length, time_first):
    conv = DilatedConv(3, 5, kernel, 4, causal).double()
    x, grad = torch.randn(2, length, 3).double().requires_grad_(), torch.randn(2, length, 5).double()
    found = conv(x.transpose(0, 1), time_first=True).transpose(0, 1) if time_first else conv(x)
    expected = torch.stack([convolve(one, conv.taps.weight, conv.taps.bias, 4, causal) for one in x])
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(y, [x, *conv.parameters()], grad) for y in (found, expected)))


def positions_that_matter(stack, length, position):
    x = torch.randn(1, length, 32, dtype=torch.float64, requires_grad=True)
    stack.double()(x)[0, position].square().sum().backward()
    return x.grad[0].any(dim=1).nonzero().flatten().tolist()


@pytest.mark.parametrize(("layers", "kernel", "field"), [(30, 3, 373), (5, 3, 63), (7, 5, 137)])
@pytest.mark.parametrize("block", ["relu", "multiplicative"])
def test_the_receptive_field_is_the_formulas(layers, kernel, field, block):
    assert field == 1 + (kernel - 1) * sum(([1, 2, 4, 8, 16] * 6)[:layers])
    sizes = f"--inner-dim 16 --encoder-layers {layers} --decoder-layers {layers} --kernel-size {kernel}"
    model = build(f"--arch bytenet {sizes} --block {block}")
    assert positions_that_matter(model.decoder.stack, 420, 400) == list(range(401 - field, 401))
    assert positions_that_matter(model.encoder.stack, 420, 200) == list(range(200 - field // 2, 201 + field // 2))


@pytest.mark.parametrize(
    ("a", "b", "length", "columns"), [(1.2, 0, 5, 6), (1.2, 0, 6, 8), (1.1, 0, 10, 11), (1, 2.5, 3, 6)]
)
def test_unfolding_rounds_up_exactly(a, b, length, columns):
    model = build(f"{TRANSLATOR} --unfold-a {a} --unfold-b {b}")
    assert model.encoder(torch.full((1, length), 5)).shape == (1, columns, 12)


@torch.no_grad()
def test_a_long_prefix_decodes_rightly_from_a_state_that_stops_growing():
    model, sizes = shake(build(TRANSLATOR)), []
    source, prefix = torch.randint(4, 20, (3, 9)), torch.randint(4, 20, (3, 40))
    encoder_out, state = model.encoder(source), {}
    for length in range(1, 41):
        last = model.decoder(prefix[:, :length], encoder_out, state)[0]
        past = state["past"]
        sizes.append(past.lineage.numel() + sum(x.numel() for kept in past.inputs.values() for x in kept))
        assert_close(last, model.decoder(prefix[:, :length], encoder_out)[0][:, -1:], atol=1e-4, rtol=1e-4)
        order = torch.randint(3, (3,))
        prefix[:, :length], encoder_out = prefix[order, :length], encoder_out[order]
        model.decoder.reorder_incremental_state(state, order)
    assert set(sizes[8:]) == {sizes[-1]}


def test_the_presets_are_the_papers():
    translator, language_model = parse("--arch bytenet"), parse("--arch bytenet_lm")
    assert (translator.encoder_layers, translator.decoder_layers, translator.inner_dim) == (30, 30, 800)
    assert (translator.block, translator.unfold_a, translator.unfold_b) == ("relu", 1.2, 0)
    assert (language_model.decoder_layers, language_model.inner_dim, language_model.block) == (
        30,
        512,
        "multiplicative",
    )


@pytest.mark.parametrize(
    "flags",
    [
        "--max-dilation 12",
        "--kernel-size 4",
        "--unfold-a 0.9",
        "--unfold-b -1",
        "--column-step 0.9",
        "--embed-ngrams 0",
        "--ngram-dropout 1.5",
    ],
)
def test_an_impossible_setting_names_its_flag(flags):
    with pytest.raises(InputError, match=flags.split()[0]):
        parse(f"--arch bytenet_tiny {flags}")


def test_a_language_model_needs_its_task():
    with pytest.raises(InputError, match="--task language_modeling"):
        build("--arch bytenet_lm_tiny", TASK)
