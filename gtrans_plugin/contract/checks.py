"""Each check takes a case and a copy of its trained model, and raises if the model breaks the contract.

A check's docstring is the promise, as `gtrans contract` prints it.
"""

import copy
import io
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cache
from itertools import product
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.models import FairseqIncrementalDecoder
from fairseq.sequence_generator import SequenceGenerator
from fairseq.sequence_scorer import SequenceScorer
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

from ..models.generator import can_search_fast
from ..nn.alterations import known_class
from ..options import flag_name
from ..store.checkpoint import UNUSED_COPY
from .cases import family_of, flag_changes, is_configured, small, translates, with_flag
from .toy import (
    TASK,
    build,
    collate,
    gradients,
    inputs_of,
    log_probs,
    loss_of,
    make_batch,
    make_pairs,
    parse,
    shake,
    task_for,
)

LONG_TARGET = 300  # tokens; the toy task's sentences fit within any window or block of a mask


@dataclass(frozen=True)
class Check:
    promise: str
    run: Callable[[str, Any], None]
    applies: Callable[[str], bool] = lambda _case: True


CHECKS: dict[str, Check] = {}


def check(applies: Callable[[str], bool] = lambda _case: True) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        CHECKS[function.__name__] = Check(function.__doc__, function, applies)
        return function

    return register


def checks_for(case: str) -> Iterator[Check]:
    """Gives the checks that apply, with one for each value of the flags that a plugin has added."""
    yield from (one for one in CHECKS.values() if one.applies(case))
    if is_configured(case):
        usual = getattr(known_class(family_of(case)), "config_class", None)
        for start, name, value in flag_changes(case, [item.name for item in fields(usual)] if usual else []):
            promise = f"{with_flag('', name, value).strip()} takes effect, and survives a checkpoint."
            yield Check(promise, lambda *_, change=(start, name, value): flag_takes_effect(*change))


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def assert_same(found: Tensor, expected: Tensor, what: str = "results that should be equal differ") -> None:
    def problem(_: str) -> str:
        return f"{what} by up to {(found - expected).abs().max():.3g}"

    assert_close(found, expected, atol=1e-4, rtol=1e-4, msg=problem if found.shape == expected.shape else None)


def _device(model: Any) -> torch.device:
    return next(model.parameters()).device


@check()
def learning(case: str, model: Any) -> None:
    """It learns a toy task from what it reads."""
    batch = make_batch(32, counting=not translates(case), device=_device(model))
    right = loss_of(model, batch, label_smoothing=0)
    read = "src_tokens" if translates(case) else "prev_output_tokens"
    batch["net_input"][read] = batch["net_input"][read].roll(1, dims=0)
    _require(loss_of(model, batch, label_smoothing=0) > 1.5 * right, "another sentence's input serves nearly as well")


@check()
@torch.no_grad()
def causality(_case: str, model: Any) -> None:
    """No output depends on a later token of the target."""
    length = min(LONG_TARGET, int(model.max_decoder_positions()))
    long = [(source, torch.cat([torch.randint(4, 20, (length - 1,)), source[-1:]])) for source, _ in make_pairs(1)]
    for batch in (make_batch(device=_device(model)), collate(long, _device(model))):
        prefix, before = batch["net_input"]["prev_output_tokens"], model(**inputs_of(model, batch))[0]
        for position in range(prefix.size(1) - 1, 0, -max(1, prefix.size(1) // 4)):
            prefix[:, position:] = 4 + (prefix[:, position:] + 1) % 16  # each becomes another of the 16 words
            after = model(**inputs_of(model, batch))[0]
            assert_same(after[:, :position], before[:, :position], f"tokens from {position} on change earlier outputs")
            _require(not torch.allclose(after[:, position], before[:, position]), "it does not read the latest token")
            before = after


@check()
def normalisation(_case: str, model: Any) -> None:
    """Each prediction's probabilities add up to 1."""
    totals = log_probs(model, make_batch(device=_device(model))).exp().sum(dim=1)
    assert_close(totals, torch.ones_like(totals))


@check()
@torch.no_grad()
def increments(case: str, model: Any) -> None:
    """Decoding step by step, with rows that are reordered, equals decoding at once."""
    if not isinstance(model.decoder, FairseqIncrementalDecoder):
        return
    for first in (1, 3) if is_configured(case) else (1,):  # ours may begin with several tokens
        batch, encoder = make_batch(device=_device(model)), getattr(model, "encoder", None)
        inputs, full = batch["net_input"], model(**inputs_of(model, batch))[0]
        encoder_out = encoder and encoder(inputs["src_tokens"], inputs["src_lengths"])
        prefix, seen = inputs["prev_output_tokens"], 0
        state: dict[str, Any] = {}
        for length in range(first, prefix.size(1) + 1):
            step = model.decoder(prefix[:, :length], encoder_out=encoder_out, incremental_state=state)[0]
            compared = (prefix[:, seen:length] != TASK.target_dictionary.pad()) | is_configured(case)
            assert_same(step[compared], full[:, seen:length][compared])
            rows = len(prefix) - (not is_configured(case))  # fairseq's attention reorders the source only with fewer
            seen, order = length, torch.randint(len(prefix), (rows,), device=prefix.device)
            prefix, full = prefix[order], full[order]
            encoder_out = encoder and encoder.reorder_encoder_out(encoder_out, order)
            model.decoder.reorder_incremental_state_scripting(state, order)


@check()
@torch.no_grad()
def padding(case: str, model: Any) -> None:
    """A sentence's output depends neither on its padding nor on the rest of its batch."""
    pairs, device = make_pairs(6), _device(model)
    alone = [log_probs(model, collate([pair], device)) for pair in pairs]
    for left_source, left_target in product((False, True), (False, True) if is_configured(case) else (False,)):
        batch = collate(pairs, device, left_pad_source=left_source, left_pad_target=left_target)
        assert_same(log_probs(model, batch), torch.cat([alone[index] for index in batch["id"].tolist()]))


@check(translates)
def searching(_case: str, model: Any) -> None:
    """Our search and fairseq's give each translation the score that the model gives it."""
    pairs, device, dictionary = make_pairs(6), _device(model), TASK.target_dictionary
    batch, ours = collate(pairs, device), TASK.build_generator([model], Namespace(beam=4, max_len_b=12))
    for generator in (ours, SequenceGenerator([model], dictionary, beam_size=4, max_len_b=12)):
        for index, hypotheses in zip(batch["id"].tolist(), generator.generate([model], batch), strict=True):
            again = collate([(pairs[index][0], found["tokens"].cpu()) for found in hypotheses], device)
            rescored = SequenceScorer(dictionary).generate([model], again)
            for rank, (scored,) in zip(again["id"].tolist(), rescored, strict=True):
                assert_same(hypotheses[rank]["positional_scores"], scored["positional_scores"])
                assert_same(hypotheses[rank]["score"], scored["score"])


@check(lambda case: translates(case) and is_configured(case))
@torch.no_grad()
def shortlist(_case: str, model: Any) -> None:
    """Where the fast search takes it, a shortlist of every word changes no score."""
    if not can_search_fast(model):
        return
    device = _device(model)
    source, tokens = make_batch(device=device)["net_input"]["src_tokens"], torch.randint(4, 20, (8, 1), device=device)
    words = torch.cat([torch.arange(4), 4 + torch.randperm(16)]).to(device)
    whole, narrowed = model.start_search(source, beam=1), model.start_search(source, beam=1).narrowed(words)
    for step in (torch.full_like(tokens, 2), tokens):
        assert_same(narrowed.step(step).values, whole.step(words[step]).values[:, :, words])


def _reloaded(model: Any, args: Namespace) -> Any:
    """Takes the model through a file, safe loading, and the function that fairseq-generate uses."""
    file = io.BytesIO()
    torch.save({"flags": args, "model": model.state_dict()}, file)
    file.seek(0)
    saved = torch.load(file, weights_only=True, map_location="cpu")
    state = {"cfg": Namespace(model=saved["flags"]), "model": saved["model"]}
    return checkpoint_utils.load_model_ensemble([__file__], task=task_for(args.arch), state=state)[0][0].eval()


@check()
def saving(case: str, model: Any) -> None:
    """Saving and loading change nothing."""
    batch, again = make_batch(device=_device(model)), _reloaded(model, parse(small(case))).to(_device(model))
    for training in (False, True):
        found = []
        for one in (again, model):
            torch.manual_seed(1)
            found.append(log_probs(one.train(training), batch))
        assert_close(*found, atol=0, rtol=0)


@check()
def copying(_case: str, model: Any) -> None:
    """A deep copy, such as the moving average, is independent of its original."""
    batch = make_batch(device=_device(model))
    twin, before = copy.deepcopy(model), log_probs(model, batch)
    shake(model)
    assert_close(log_probs(twin, batch), before, atol=0, rtol=0)


@check()
def training(_case: str, model: Any) -> None:
    """Every parameter gets a finite gradient."""
    found = gradients(model.train(), loss_of(model, make_batch(device=_device(model))))
    for name, parameter in model.named_parameters():
        if parameter.requires_grad and not UNUSED_COPY.search(name):
            # Softmax ignores a shift of all its inputs, so the keys' bias has a gradient of zero.
            _require(name in found and (found[name].any() or name.endswith("k_proj.bias")), f"{name} gets none")
            _require(found[name].isfinite().all(), f"that of {name} is not finite")


@check()
def half_precision(case: str, model: Any) -> None:
    """It trains and searches in fp16 and bf16, with such weights and under autocast."""
    device = _device(model)
    batch = make_batch(device=device)
    exact = loss_of(model.train(), batch)
    for dtype, autocast in product((torch.float16, torch.bfloat16), (False, True)):
        half = copy.deepcopy(model).to(torch.float32 if autocast else dtype)
        with torch.autocast(device.type, dtype, enabled=autocast):
            loss = loss_of(half, batch)
        assert_close(loss, exact, rtol=0.03, atol=0)
        _require(all(one.isfinite().all() for one in gradients(half, loss).values()), f"a gradient overflows {dtype}")
        if translates(case):
            with torch.autocast(device.type, dtype, enabled=autocast):
                results = TASK.build_generator([half], Namespace(beam=2, max_len_b=8)).generate([half], batch)
            scores = [found[0]["score"] for found in results]
            _require(all(one.dtype == torch.float32 and one < 0 for one in scores), f"its scores are wrong in {dtype}")


@check(is_configured)
def devices(case: str, _model: Any, **loss_options: Any) -> None:
    """It makes no tensor on a fixed device, and never waits for a tensor's value."""
    model, batch = build(f"{small(case)} --dropout 0.1"), make_batch()

    def move(tensor: Tensor) -> Tensor:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")

    with FakeTensorMode(allow_non_fake_inputs=True):  # such tensors have devices but no values
        for module in model.modules():
            for name, value in module.named_parameters(recurse=False):
                setattr(module, name, torch.nn.Parameter(move(value), value.requires_grad))
            for name, value in module.named_buffers(recurse=False):
                setattr(module, name, move(value))
        batch = tree_map_only(Tensor, move, batch)
        loss_of(model.train(), batch, **loss_options).backward()
        with torch.no_grad():
            outputs = [one.grad for one in model.parameters() if one.grad is not None]
            outputs.append(model.eval()(**inputs_of(model, batch))[0])
            if can_search_fast(model):
                source, last = batch["net_input"]["src_tokens"], batch["net_input"]["prev_output_tokens"]
                beams = model.start_search(source, beam=2)
                beams.step(last[:, :1])
                beams.follow(last[:, :2])
                beams.shrink(4, last[0, :1], last[0, :1])
                outputs.append(beams.step(last[:4, :2]).values)
    _require(all(output.is_meta for output in outputs), "a result is on another device than the model")


def flag_takes_effect(case: str, name: str, value: Any) -> None:
    """Checks that the flag changes the model, and that it survives a checkpoint."""
    flags = small(with_flag(case, name, value))
    changed = _seeded(flags)
    expected = _behaviour(changed)
    _require(expected != _usual_behaviour(case), f"{flag_name(name)} changes nothing")
    again = _reloaded(changed, parse(flags))
    _require(getattr(again.config, name) == value and _behaviour(again) == expected, "the loaded model is another")


def _behaviour(model: Any) -> tuple[Any, ...]:
    """Gives everything that a flag can change: weights, output, attention, limits, tensors kept for backward."""
    torch.manual_seed(2)
    batch, kept = make_batch(), []

    def keep(tensor: Tensor) -> Tensor:
        kept.append(tensor.shape)
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        output = log_probs(model.train(), batch)
    attention = [one.tolist() for one in model(**inputs_of(model, batch))[1].get("attn") or () if one is not None]
    return [one.shape for one in model.parameters()], output.tolist(), attention, model.max_positions(), len(kept)


def _seeded(flags: str) -> Any:
    torch.manual_seed(1)
    return shake(build(flags))


@cache
def _usual_behaviour(case: str) -> tuple[Any, ...]:
    return _behaviour(_seeded(small(case)))
