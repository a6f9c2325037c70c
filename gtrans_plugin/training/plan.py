"""What a run's plan consists of. `planning.py` chooses the values, and `plan` in a config file overrides them."""

import math
from dataclasses import dataclass, replace

from ..errors import InputError
from ..options import COUNT, POSITIVE, RATE, SWITCH, WHOLE, Options, at_least, flag, one_of
from ..text.augmentation import Augmentation

MAX_LENGTH = 512  # subwords; the smallest batch holds a pair of them
LONG_RUN = 4000  # updates; a shorter run gets a higher learning rate
LARGEST_RATE_FACTOR = 2.8


@dataclass
class Shape(Options):
    """The size of a model that is trained from scratch."""

    layers: int = flag(4, COUNT, "the layers of the encoder, and of a decoder that is given no depth of its own")
    width: int = flag(128, COUNT, "the width of the embeddings and of each layer")
    ffn_width: int = flag(256, COUNT, "the inner width of the feed-forward layers")
    heads: int = flag(4, COUNT, "the heads of each attention")
    vocab_size: int = flag(4000, COUNT, "the subwords that the two languages share")
    decoder_layers: int = flag(0, WHOLE, "the layers of the decoder; 0 gives it as many as the encoder")
    ssru_decoder: bool = flag(False, SWITCH, "whether the decoder has a light recurrent unit for its self-attention")
    source_fusion: str = flag("none", one_of("none", "copy", "lexical"), "how the model copies its source's subwords")
    plain_layers: bool = flag(False, SWITCH, "whether the layers go without SwiGLU and normalised queries and keys")
    counted_embeddings: bool = flag(False, SWITCH, "whether the embeddings start at word vectors of the training set")

    @property
    def depths(self) -> tuple[int, int]:
        """Gives the layers of the encoder and of the decoder."""
        return self.layers, self.decoder_layers or self.layers

    @property
    def weights(self) -> int:
        """Counts the matrices of the attentions and the feed-forward layers, and one table."""
        (encoder, decoder), attention, feed_forward = self.depths, 4 * self.width, 2 * self.ffn_width
        columns = encoder * (attention + feed_forward) + decoder * (2 * attention + feed_forward)
        return self.width * (columns + self.vocab_size)


@dataclass
class Schedule(Augmentation):
    """How a model is trained and validated."""

    lr: float = flag(5e-3, POSITIVE, "the highest learning rate")
    warmup_updates: int = flag(500, WHOLE, "the updates over which the learning rate rises")
    max_tokens: int = flag(2048, COUNT, "the tokens in a batch, on each GPU")
    dropout: float = flag(0.1, RATE, "the dropout rate")
    weight_decay: float = flag(0.1, at_least(0), "the decoupled weight decay")
    rdrop_alpha: float = flag(0.0, at_least(0), "the weight of R-Drop's divergence; 0 turns R-Drop off")
    simcut_alpha: float = flag(0.0, at_least(0), "the weight of SimCut's divergence, in R-Drop's place; 0 turns it off")
    ema_decay: float = flag(0.99, RATE, "the decay of the weights' moving average, which moves at every fourth update")
    validate_every: int = flag(250, COUNT, "the updates between two validations, which also save a checkpoint")
    valid_pairs: int = flag(3000, COUNT, "how many of the validation pairs are used, evenly spread")
    patience: int = flag(5, COUNT, "training stops after so many validations with no better loss")
    max_updates: int = flag(0, WHOLE, "with `minutes`, the updates after which training ends early; 0 sets no limit")
    batch_parts: int = flag(1, COUNT, "the parts of a batch that a CPU's threads train on at once, unless compiled")
    compile: bool = flag(False, SWITCH, "whether the layers are compiled")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rdrop_alpha and self.simcut_alpha:
            raise InputError("the plan's rdrop_alpha and simcut_alpha each take the second pass; set one of them to 0")

    @property
    def passes(self) -> int:
        """Counts how often an update runs each pair."""
        return 2 if self.rdrop_alpha or self.simcut_alpha else 1

    def for_updates(self, updates: float | None) -> "Schedule":
        """Raises a new model's learning rate and shortens its warm-up, if the time allows only a few updates."""
        if updates is None:
            return self
        factor = min(max(1, math.sqrt(LONG_RUN / updates)), LARGEST_RATE_FACTOR)
        warmup = max(1, min(round(updates / 8), self.warmup_updates))
        return replace(self, lr=round(self.lr * factor, 4), warmup_updates=warmup)


@dataclass
class Tuning(Options):
    """Which weights of the model in `--from` are trained, and how it is kept good at its old domain."""

    lora: int = flag(0, WHOLE, "the rank of the adapters that are trained in place of the weights; 0 trains those")
    freeze_embeddings: bool = flag(False, SWITCH, "whether the words' tables stay as they are, without adapters too")
    relative_steps: bool = flag(False, SWITCH, "whether the learning rate counts in units of each tensor's own size")
    checkpoint_activations: bool = flag(False, SWITCH, "whether layers are recomputed, which saves memory")
    start_share: float = flag(0.25, RATE, "the share of the starting weights in those that are delivered")
    retain_share: float = flag(0.25, RATE, "the share of the training pairs that is taken from `retain`")

    @property
    def freezes_tables(self) -> bool:
        return bool(self.lora or self.freeze_embeddings)


PLAN_SECTIONS = (Shape, Schedule, Tuning)


@dataclass
class Overheads:
    """The measured seconds of what a run does beside its updates."""

    start: float  # to build a trainer and make its first update
    save: float  # to write the weights once
    load: float  # to build the model again, for translating
    decoding: float  # for each token of a beam search

    def translating(self, tokens: float) -> float:
        return self.save + self.load + tokens * self.decoding

    def validating(self, tokens: float) -> float:
        """A loss and a greedy search cost about one beam search. Three checkpoints hold the weights five times each."""
        return tokens * self.decoding + 15 * self.save


@dataclass
class Speed:
    """What was measured of the planned model, on the device that the run began on."""

    update_seconds: float
    overheads: Overheads
    updates: int | None = None  # that are expected; None if only the validation loss ends the run
    is_compiled: bool = False  # whether the layers were, in the timing


@dataclass
class Plan:
    shape: Shape | None  # None for a fine-tuned model, which keeps its own
    schedule: Schedule
    speed: Speed | None = None  # None in the record of a release that measured none
    tuning: Tuning | None = None  # None for a new model, and in the record of a release that trained every weight

    def values(self) -> dict[str, float]:
        """Returns the plan as a config file holds it."""
        return (
            (vars(self.shape) if self.shape else {}) | vars(self.schedule) | (vars(self.tuning) if self.tuning else {})
        )
