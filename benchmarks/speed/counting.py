"""Counts the operators that a GPU would be given for an update and for a decoding step, and prints them as JSON.

It runs as a script, so that it counts whichever `gtrans_plugin` is on the path. The work is done on the CPU, along the
GPU's branches. No count depends on the model's width or on the batch, so both are small.
"""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from fairseq import options, utils
from fairseq.data import Dictionary
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from fairseq.trainer import Trainer
from torch import Tensor
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode

import gtrans_plugin

TRAINING = """--encoder-embed-dim 32 --encoder-ffn-embed-dim 128 --share-all-embeddings --criterion fused_probability
    --label-smoothing 0.1 --lr 1e-4 --weight-decay 0.1 --bf16 --cpu --distributed-world-size 1"""
AVERAGE = "--store-ema --ema-fp32 --ema-update-freq 4"  # as in `gtrans train`
UPDATES = {
    "An update of `gtrans_v2_base`, with Muon and the moving average": f"gtrans_v2_base --optimizer muon {AVERAGE}",
    "The same with fused Adam and no average": "gtrans_v2_base --optimizer fused_adam",
    "An update of `gtrans_base` with fused Adam": "gtrans_base --optimizer fused_adam",
}
DECODER_STEP, SEARCH_STEP = "A decoding step of `gtrans_v2_base`", "The same with the beam search's own work"
WORDS, SENTENCES, LENGTH, BEAM = 1024, 4, 6, 5
# These only allocate memory or describe it anew, though their schemas do not call them views.
NO_WORK = ("empty", "new_empty", "_unsafe_view", "unsafe_split", "lift_fresh", "_record_function")


class Operators(TorchDispatchMode):
    """Counts by name the operators that compute or copy. One that is made of others counts as those."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_composite = operator.has_kernel_for_dispatch_key(DispatchKey.CompositeImplicitAutograd)
        if is_composite and not operator.has_kernel_for_dispatch_key(DispatchKey.CPU):
            with self:
                return operator._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **(kwargs or {}))
        if not (operator.is_view or operator.__name__.startswith(NO_WORK)):
            self.counts[operator.__name__] += 1
        return operator(*args, **(kwargs or {}))


@contextmanager
def as_on_a_gpu() -> Iterator[None]:
    """Takes the GPU's branches. Dropout and RMSNorm are one operator each way there, so such ones stand in for them."""
    stand_ins = [
        (Tensor, "is_cpu", False),
        (torch.cuda, "device", nullcontext),
        (torch.cuda, "is_bf16_supported", lambda **_: True),
        (F, "dropout", lambda x, rate: torch.native_dropout(x, rate, True)[0]),
        (F, "rms_norm", lambda x, shape, eps: F.layer_norm(x.contiguous(), shape, eps=eps)),
    ]
    with ExitStack() as stack:
        for owner, name, stand_in in stand_ins:
            stack.enter_context(patch.object(owner, name, stand_in))
        yield


def operators_of(work: Callable[[], object]) -> Counter[str]:
    with as_on_a_gpu(), Operators() as operators:
        work()
    return operators.counts


def make_trainer(flags: str) -> Trainer:
    utils.import_user_module(Namespace(user_dir=gtrans_plugin.__path__[0]))
    dictionary = Dictionary()
    for word in range(WORDS - len(dictionary)):
        dictionary.add_symbol(f"w{word}")
    task = TranslationTask(TranslationConfig(), dictionary, dictionary)
    args = options.parse_args_and_arch(options.get_training_parser(), f"data {TRAINING} --arch {flags}".split())
    args.tpu = False  # --bf16 sets it
    config = convert_namespace_to_omegaconf(args)
    return Trainer(config, task, task.build_model(config.model), task.build_criterion(config.criterion))


def make_batch() -> dict[str, Any]:
    source, prefix, target = torch.randint(4, WORDS, (3, SENTENCES, LENGTH))
    inputs = {"src_tokens": source, "src_lengths": torch.full((SENTENCES,), LENGTH), "prev_output_tokens": prefix}
    return {"net_input": inputs, "target": target, "ntokens": target.numel()}


def update_operators(trainer: Trainer) -> float:
    """Gives the mean over a whole period of the moving average, after one that makes the optimiser's state."""
    batch, period = make_batch(), trainer.cfg.ema.ema_update_freq
    counts = [operators_of(lambda: trainer.train_step([batch])).total() for _ in range(2 * period)]
    return sum(counts[period:]) / period


def step_operators(trainer: Trainer) -> dict[str, float]:
    """Counts one more step of the decoder alone, and what one more word adds to a whole search."""
    task, model, batch = trainer.task, trainer.get_model(), make_batch()
    model.prepare_for_inference_(trainer.cfg)

    def search(length: int) -> int:
        generator = task.build_generator([model], Namespace(beam=BEAM, min_len=length, max_len_b=length))
        return operators_of(lambda: generator.generate([model], batch)).total()

    (frozen,) = task.build_generator([model], Namespace(beam=BEAM)).frozen_models()
    tokens = batch["target"][:, :BEAM]
    with torch.inference_mode():
        beams = frozen.start_search(batch["net_input"]["src_tokens"], BEAM)
        beams.step(tokens[:, :1])
        beams.follow(torch.zeros_like(tokens))
        step = operators_of(lambda: beams.step(tokens)).total()
    return {DECODER_STEP: step, SEARCH_STEP: search(4) - search(3)}


def counts() -> dict[str, float]:
    trainers = {name: make_trainer(flags) for name, flags in UPDATES.items()}
    updates = {name: update_operators(trainer) for name, trainer in trainers.items()}
    return updates | step_operators(next(iter(trainers.values())))


if __name__ == "__main__":
    print(json.dumps(counts()))
