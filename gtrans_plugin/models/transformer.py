"""This is the one Transformer under GTrans, Admin, BART and the baselines: its two stacks, and the model.

Each stack hands its layers' outputs to a fusion from `nn/fusion.py`. With post-LN and a fusion that takes the last
layer alone, the model computes what fairseq's `transformer` does, from the same state dict.
"""

import itertools
import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from fairseq.distributed import utils as distributed_utils
from fairseq.models import FairseqEncoder, FairseqIncrementalDecoder
from fairseq.tasks import FairseqTask
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..errors import InputError
from ..nn.alterations import is_unaltered
from ..nn.attention import CrossAttention, KeyValueCache, additive_mask, aligned, causal_mask, joined_keys_and_values
from ..nn.compiling import run_compiled
from ..nn.dropout import Dropout
from ..nn.fusion import GroupMixer, LayerFusion, WordShortcut
from ..nn.layers import Context, DecoderLayer, EncoderLayer, LayerCache, LayerSpec, gelu_tanh
from ..nn.positions import DistanceBias, MarianSinusoids, Rotations, Sinusoids, token_positions
from ..nn.residual import (
    AdminResidual,
    FirstAdminResidual,
    PreNormResidual,
    Residual,
    RMSNorm,
    RMSResidual,
    analytic_omega,
    profiling,
)
from ..nn.source_fusion import SourceFusion, SourceWords
from ..nn.ssru import RecurrentState
from ..store.checkpoint import UNUSED_COPY
from .base import GroupDecoder, TranslationModel, embedding_table, embedding_tables, output_projection
from .beams import RecurrentBeams, TransformerBeams
from .parts import Place, install_rules
from .pretrained import init_from_xlmr
from .pruning import SIDES, kept_layers, pruned_weights
from .transformer_config import RECURRENT_CONTEXT, TransformerConfig
from .vocabulary import is_new_model, translation_vocabularies

logger = logging.getLogger(__name__)

# fairseq's form, in lists: "encoder_out" and "encoder_states" are [length, batch, width], and the others batch first.
# "source_words" is ours: the keys and values of the source-word fusion, or nothing.
EncoderOut = dict[str, list[Tensor]]
LENGTH_FIRST = ("encoder_out", "encoder_states")

CACHES = "layer_caches"  # our key in fairseq's incremental state

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": gelu_tanh,
    "swish": F.silu,
}
FIXED_POSITIONS = {"fairseq": Sinusoids, "marian": MarianSinusoids}
BIAS_COLUMNS = 8  # one carries the output's bias into the loss, and the others keep the rows aligned

PROFILED_TOKENS = 8192  # the Admin paper's limit

# What a stock checkpoint holds beside its weights: markers, and each encoder layer's unused copies.
STOCK_EXTRAS = re.compile(rf"\.(version|_float_tensor)$|{UNUSED_COPY.pattern}")


class Stack(nn.Module):
    """The encoder and the decoder are each a stack: embeddings, then layers whose outputs go to a fusion."""

    layers: Any  # a ModuleList, whose items have no type
    dictionary: Dictionary

    def build(
        self,
        side: str,
        config: TransformerConfig,
        embed_tokens: nn.Embedding,
        fusion: LayerFusion,
        make_layer: Callable[[LayerSpec, Callable[[], Residual]], nn.Module],
    ) -> None:
        width = embed_tokens.embedding_dim
        assert embed_tokens.padding_idx is not None
        self.pad = embed_tokens.padding_idx
        self.max_length = config.max_source_positions if side == "encoder" else config.max_target_positions
        self.recompute = config.checkpoint_activations
        self.is_recurrent = not config.has_self_attention(side)
        self.compiles = False  # in training; `--compile` sets it
        self.layerdrop: float = getattr(config, f"{side}_layerdrop")

        self.embed_tokens = embed_tokens
        self.embed_scale = 1.0 if config.no_scale_embedding else math.sqrt(width)
        positions = embedding_table if getattr(config, f"{side}_learned_pos") else FIXED_POSITIONS.get(config.positions)
        self.embed_positions = positions(self.pad + 1 + self.max_length, width, self.pad) if positions else None
        self.layernorm_embedding = nn.LayerNorm(width) if config.layernorm_embedding else None
        self.dropout = Dropout(config.dropout)

        spec = LayerSpec(
            width,
            getattr(config, f"{side}_ffn_embed_dim"),
            getattr(config, f"{side}_attention_heads"),
            ACTIVATIONS[config.activation_fn],
            config.dropout,
            config.attention_dropout,
            config.activation_dropout,
            config.swiglu,
            config.qk_norm,
            self.is_recurrent,
            config.gated_ffn,
            config.head_dim,
            bias=not config.no_bias,
        )
        self.distance_bias: DistanceBias | None = None
        if config.positions == "relative" and not self.is_recurrent:
            self.distance_bias = DistanceBias(
                config.distance_buckets, spec.heads, config.distance_reach, looks_ahead=side == "encoder"
            )
        head_width = config.head_dim or width // spec.heads
        rotates = config.rotary_positions and not self.is_recurrent
        self.rotations = Rotations(self.pad + 1 + self.max_length, head_width) if rotates else None
        rules = _residual_rules(config, width)
        self.layers = nn.ModuleList(make_layer(spec, partial(next, rules)) for _ in range(fusion.depth))
        self.fusion = fusion
        self.fuses_values = False
        if config.admin_init == "analytic":
            sublayers = self.admin_rules()
            for rule in sublayers:
                rule.omega_start.fill_(analytic_omega(len(sublayers)))

    def fuse_values(self) -> None:
        """Mixes the first layer's values into each later self-attention's (Zhou et al. 2024, arXiv 2410.17897)."""
        self.fuses_values = len(self.layers) > 1 and not self.is_recurrent
        for layer in self.layers[1:] if self.fuses_values else ():
            layer.self_attn.value_gate = nn.Parameter(torch.zeros(()))

    def admin_rules(self) -> list[AdminResidual]:
        """Lists each sublayer's rule in running order, if the residuals are Admin's."""
        return [module for module in self.layers.modules() if isinstance(module, AdminResidual)]

    def max_positions(self) -> int:
        return self.max_length

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Embeds tokens [batch, length], at positions that broadcast to them, as [batch, length, width]."""
        return self.add_positions(self.embed_tokens(tokens), positions)

    def add_positions(self, words: Tensor, positions: Tensor) -> Tensor:
        if self.embed_positions is None:
            x = words * self.embed_scale
        else:
            x = torch.add(self.embed_positions(positions), words, alpha=self.embed_scale)
        return self.dropout(x if self.layernorm_embedding is None else self.layernorm_embedding(x))

    def add_distances(self, mask: Tensor, queries: Tensor, keys: Tensor) -> Tensor:
        """Adds the model's biases, if it has any, for the positions [batch or 1, length] of queries and keys."""
        return mask if self.distance_bias is None else aligned(mask + self.distance_bias.between(queries, keys))

    def rotation(self, positions: Tensor) -> Tensor | None:
        """Gives the rotation of queries and keys at positions [batch or 1, length or 1], if the model has one."""
        return None if self.rotations is None else self.rotations(positions)

    def layer_outputs(
        self,
        x: Tensor,
        arguments: Iterator[tuple[Any, ...]],
        states: list[Tensor] | None = None,
        aligning: nn.Module | None = None,
    ) -> Iterator[Tensor]:
        """Runs the layers and gives each one's output, which it appends to `states` too, if given.

        A layer that LayerDrop skips gives its input. If that is the `aligning` one, it still runs for its attention.
        """
        recompute = self.recompute and self.training and torch.is_grad_enabled()
        skipped = [False] * len(self.layers)
        if self.training and self.layerdrop:  # drawn on the host, so nothing waits for the device
            skipped = (torch.rand(len(skipped), device="cpu") < self.layerdrop).tolist()
        values: list[Tensor] | None = [] if self.fuses_values else None  # the first layer leaves its own here
        for layer, is_skipped, rest in zip(self.layers, skipped, arguments, strict=False):
            before = x
            if not is_skipped or layer is aligning:
                run = partial(self.run_layer, layer, rest, values)
                output = checkpoint(run, x, use_reentrant=False) if recompute else run(x)
                x = x if is_skipped else output
            if values is not None and not values:  # it was skipped, or another plugin has replaced it
                own = layer.self_attn.v_proj(layer.self_attn_layer_norm.enter(before))
                values.append(own.unflatten(2, (layer.self_attn.heads, -1)))
            if states is not None:
                states.append(x)
            yield x

    def run_layer(self, layer: nn.Module, arguments: tuple[Any, ...], values: list[Tensor] | None, x: Tensor) -> Tensor:
        if values and layer is self.layers[0]:  # it is being recomputed, and must do just what it did
            values = []
        run = partial(run_compiled, layer) if self.compiles and self.training else layer
        return run(x, *arguments, values)


def _residual_rules(config: TransformerConfig, width: int) -> Iterator[Residual]:
    """Makes a rule for each sublayer of a stack, in running order."""
    if config.residual == "admin":
        yield FirstAdminResidual(width)
        while True:
            yield AdminResidual(width, trained=not config.admin_fixed)
    while True:
        yield (RMSResidual if config.rms_norm else PreNormResidual if config.residual == "pre" else Residual)(width)


def _final_norm(config: TransformerConfig, width: int) -> nn.LayerNorm:
    return RMSNorm(width) if config.rms_norm else nn.LayerNorm(width)


class Encoder(Stack, FairseqEncoder):
    """The encoder fuses its layers into one memory, which the decoder attends to."""

    def __init__(
        self, config: TransformerConfig, dictionary: Dictionary, embed_tokens: nn.Embedding, fusion: LayerFusion
    ) -> None:
        FairseqEncoder.__init__(self, dictionary)
        self.build("encoder", config, embed_tokens, fusion, EncoderLayer)
        normalised = config.residual == "pre" or fusion.is_gated
        self.layer_norm = _final_norm(config, config.encoder_embed_dim) if normalised else None
        self.shortcut: WordShortcut | None = None
        self.source_words: SourceWords | None = None

    def add_shortcut(self) -> None:
        width = self.embed_tokens.embedding_dim
        self.shortcut, self.layer_norm = WordShortcut(width), nn.LayerNorm(width)

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor | None = None,
        return_all_hiddens: bool = False,
        token_embeddings: Tensor | None = None,
        **_: Any,
    ) -> EncoderOut:
        """Encodes tokens [batch, length], which may be padded on either side.

        `token_embeddings` [batch, length, width] take the place of the table's. `return_all_hiddens` fills
        "encoder_states" with the first layer's input and each layer's output, as they are before the fusion.
        """
        return self.encode(src_tokens, token_positions(src_tokens, self.pad), return_all_hiddens, token_embeddings)

    def encode(
        self, src_tokens: Tensor, positions: Tensor, keeps_states: bool = False, words: Tensor | None = None
    ) -> EncoderOut:
        words = self.embed_tokens(src_tokens) if words is None else words
        x = self.add_positions(words, positions)
        padding = src_tokens == self.pad
        mask = self.add_distances(additive_mask(~padding.unsqueeze(1), x.dtype), positions, positions)
        states = [x] if keeps_states else None
        outputs = self.layer_outputs(x, itertools.repeat((mask, self.rotation(positions))), states)
        memory = self.fusion(outputs, embedded=x).squeeze(0)
        if self.shortcut is not None:
            memory = self.shortcut(memory, words)
        if self.layer_norm is not None:
            memory = self.layer_norm(memory)
        return {
            "encoder_out": [memory.transpose(0, 1)],
            "encoder_padding_mask": [padding],
            "encoder_embedding": [words * self.embed_scale],
            "encoder_states": [state.transpose(0, 1) for state in states or ()],
            "fc_results": [],
            "src_tokens": [],
            "src_lengths": [(~padding).sum(dim=1, keepdim=True, dtype=torch.int32)],
            "source_words": [] if self.source_words is None else self.source_words(memory, words),
        }

    def reorder_encoder_out(self, encoder_out: EncoderOut, new_order: Tensor) -> EncoderOut:
        def reordered(name: str, part: Tensor) -> Tensor:
            return part.transpose(0, 1)[new_order].transpose(0, 1) if name in LENGTH_FIRST else part[new_order]

        return {name: [reordered(name, part) for part in parts] for name, parts in encoder_out.items()}


def source_context(encoder_out: EncoderOut) -> Context:
    """Gives what the decoder reads of the source. Nothing of the target is hidden yet."""
    memory = encoder_out["encoder_out"][0].transpose(0, 1)
    mask = additive_mask(~encoder_out["encoder_padding_mask"][0].unsqueeze(1), memory.dtype)
    return Context(memory.new_empty(len(memory), 1, 1, 0), memory, mask, None, encoder_out.get("source_words", ()))


@dataclass
class Trace:
    """Collects what a caller sees of a decoder's layers."""

    states: list[Tensor] = field(default_factory=list)  # each [batch, length, width]
    aligning: nn.Module | None = None  # the layer that appends its weights [batch, heads, length, source_length]
    attention: list[Tensor] = field(default_factory=list)


class Decoder(Stack, GroupDecoder):
    """The decoder fuses its layers into one or more groups, each of which can predict the next word."""

    prefix: Tensor | None  # tokens that it reads in place of the one that starts a translation

    def __init__(
        self,
        config: TransformerConfig,
        dictionary: Dictionary,
        embed_tokens: nn.Embedding,
        fusion: LayerFusion,
        mixer: GroupMixer,
    ) -> None:
        FairseqIncrementalDecoder.__init__(self, dictionary)
        width = config.decoder_embed_dim
        make_layer = partial(
            DecoderLayer, memory_width=config.encoder_embed_dim, interleaved=config.interleaved_decoder
        )
        self.build("decoder", config, embed_tokens, fusion, make_layer)
        self.layer_norm = _final_norm(config, width) if config.residual == "pre" else None
        self.output_scale = width**-0.5 if config.scale_output else 1.0
        self.source_fusion: SourceFusion | None = None
        self.mixer = mixer
        self.alignment_layer = -1 if config.alignment_layer is None else min(config.alignment_layer, fusion.depth - 1)
        self.alignment_heads, self.aligns_in_full_context = config.alignment_heads, config.full_context_alignment
        self.register_buffer("prefix", None, persistent=False)
        self.output_projection = output_projection(embed_tokens, config.ties_output)
        if config.output_bias:  # the published models that have one do not train it
            del self.output_projection.bias
            self.output_projection.register_buffer("bias", torch.zeros(embed_tokens.num_embeddings))

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: Any = None,
        incremental_state: dict[str, Any] | None = None,
        features_only: bool = False,
        **options: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """Takes the options of `extract_features`. Logits always come with the attention, as fairseq's do.

        The loss multiplies features by a matrix. An output bias joins that as the weights of a constant feature.
        """
        if not features_only:
            options.setdefault("need_attn", True)
        output, extra = super().forward(prev_output_tokens, encoder_out, incremental_state, features_only, **options)
        if self.aligns_in_full_context and incremental_state is None and extra["attn"][0] is not None:
            options["full_context_alignment"] = True
            extra["attn"] = self.extract_features(prev_output_tokens, encoder_out, **options)[1]["attn"]
        if features_only and (bias := getattr(self.output_projection, "bias", None)) is not None:
            output = F.pad(output, (0, BIAS_COLUMNS), value=1.0)
            extra["projection"] = torch.cat([extra["projection"], F.pad(bias[:, None], (0, BIAS_COLUMNS - 1))], dim=1)
        return output, extra

    def output_layer(self, features: Tensor) -> Tensor:
        return super().output_layer(features[..., : self.embed_tokens.embedding_dim])

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: EncoderOut,
        incremental_state: dict[str, Any] | None = None,
        full_context_alignment: bool = False,
        alignment_layer: int | None = None,
        alignment_heads: int | None = None,
        need_attn: bool = False,
        **_: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """Gives the groups' features [groups, batch, length, width]; with a state, only those of the new tokens.

        As in fairseq, "inner_states" are the first layer's input and each layer's output [length, batch, width], and
        "attn" [batch, length, source_length] is the mean of the first `alignment_heads` of layer `alignment_layer`.
        Under `full_context_alignment`, a token also sees the later ones. Training saves the attention's cost, unless
        the caller names a layer or says `need_attn`.
        """
        layer = self.alignment_layer if alignment_layer is None else alignment_layer
        if not -len(self.layers) <= layer < len(self.layers):
            raise InputError(f"alignment_layer is {layer}, but the decoder has layers 0 to {len(self.layers) - 1}")
        if alignment_heads and alignment_heads > (most := self.layers[layer].encoder_attn.heads):
            raise InputError(f"alignment_heads is {alignment_heads}, but the decoder has {most}")
        if full_context_alignment and self.is_recurrent:
            raise InputError(RECURRENT_CONTEXT)
        context = source_context(encoder_out)
        caches, seen = None, 0
        if incremental_state is not None:
            caches = incremental_state.get(CACHES) or self.new_caches(context.memory)
            incremental_state[CACHES] = caches
            seen = caches[0].history.length

        every_position = token_positions(prev_output_tokens, self.pad)
        positions = every_position[:, seen:]
        x = self.embed(prev_output_tokens[:, seen:], positions)
        real = prev_output_tokens != self.pad
        context.self_mask = (
            additive_mask(real[:, seen:, None], x.dtype) if self.is_recurrent else causal_mask(real, x.dtype, seen)
        )
        if full_context_alignment:
            context.self_mask = additive_mask(real.unsqueeze(1), x.dtype)
        context.self_mask = self.add_distances(context.self_mask, positions, every_position)
        context.rotation = self.rotation(positions)
        aligns = need_attn or alignment_layer is not None or not self.training
        trace = Trace([x], self.layers[layer] if aligns else None)
        features = self.run_layers(x, context, caches, trace)
        heads = alignment_heads or self.alignment_heads
        return features, {
            "attn": [weights[:, :heads].mean(dim=1) for weights in trace.attention] or [None],
            "inner_states": [state.transpose(0, 1) for state in trace.states],
            **self.mixer.loss_inputs(features, self.output_projection),
        }

    def new_caches(self, memory: Tensor, reserve: int = 0) -> list[LayerCache]:
        history = RecurrentState if self.is_recurrent else partial(KeyValueCache, reserve)
        return [LayerCache(torch.stack(layer.encoder_attn.keys_and_values(memory)), history()) for layer in self.layers]

    def run_layers(
        self, x: Tensor, context: Context, caches: Sequence[LayerCache] | None, trace: Trace | None = None
    ) -> Tensor:
        """Turns [batch, length, width] into [groups, batch, length, width], and fills in the `trace`."""
        trace = trace or Trace()
        memories = [None] * len(self.layers) if caches else self.read_together(context.memory)
        arguments = (
            (context, caches[index] if caches else None, trace.attention if layer is trace.aligning else None, memory)
            for index, (layer, memory) in enumerate(zip(self.layers, memories, strict=True))
        )
        outputs = self.layer_outputs(x, arguments, trace.states, trace.aligning)
        features = self.fusion(outputs, self.layer_norm, embedded=x)
        if self.output_scale != 1:
            features = features * self.output_scale
        if self.source_fusion is None:
            return features
        return self.source_fusion(features, *context.source_words, context.memory_mask)

    def read_together(self, memory: Tensor) -> Sequence[tuple[Tensor, Tensor] | None]:
        """Projects the memory for all layers at once, if each will run and keep its keys and values in any case.

        A compiled layer projects it itself, and fuses that with what follows.
        """
        keeps_all = self.training and not (self.recompute or self.layerdrop or self.compiles)
        if keeps_all and all(
            is_unaltered(layer, DecoderLayer) and is_unaltered(layer.encoder_attn, CrossAttention)
            for layer in self.layers
        ):
            return joined_keys_and_values([layer.encoder_attn for layer in self.layers], memory)
        return [None] * len(self.layers)

    def reorder_incremental_state(self, incremental_state: dict[str, Any], new_order: Tensor) -> None:
        for cache in incremental_state.get(CACHES, ()):
            cache.select(new_order)


class TransformerCore(TranslationModel):
    """This is the whole model. A subclass changes its fusion, or how its stacks are built."""

    config_class = TransformerConfig
    encoder_class: Any = Encoder
    decoder_class: Any = Decoder

    def __init__(self, config: TransformerConfig, encoder: Encoder, decoder: Decoder) -> None:
        super().__init__(config, encoder, decoder)
        self.needs_profile = config.residual == "admin" and config.admin_init == "profile"
        if config.source_fusion != "none":
            encoder.source_words = SourceWords(config.encoder_embed_dim, lexical=config.source_fusion == "lexical")
            decoder.source_fusion = SourceFusion(config.decoder_embed_dim)

    @staticmethod
    def build_fusion(config: TransformerConfig) -> tuple[LayerFusion, LayerFusion, GroupMixer]:
        """Makes the encoder's and the decoder's fusion, and the mixer of the decoder's groups."""
        last_layer = LayerFusion.last_layer
        return last_layer(config.encoder_layers), last_layer(config.decoder_layers), GroupMixer(groups=1)

    @classmethod
    def build_model(cls, args: Any, task: FairseqTask) -> "TransformerCore":
        config = cls.config_class.from_args(args)
        is_new = is_new_model(args)
        source, target = translation_vocabularies(args, task)
        widths = (config.encoder_embed_dim, config.decoder_embed_dim)
        source_table, target_table = embedding_tables(source, target, widths, config.share_all_embeddings)
        encoder_fusion, decoder_fusion, mixer = cls.build_fusion(config)
        encoder = cls.encoder_class(config, source, source_table, encoder_fusion)
        decoder = cls.decoder_class(config, target, target_table, decoder_fusion, mixer)
        install_rules(encoder, Place(config, "encoder"))
        install_rules(decoder, Place(config, "decoder"))
        if config.pretrained_encoder and is_new:
            stacks = {"source": encoder, "target": decoder} if config.pretrained_decoder else {"source": encoder}
            init_from_xlmr(config.pretrained_encoder, stacks)
        return cls(config, encoder, decoder)

    def forward(
        self, src_tokens: Tensor, src_lengths: Tensor | None, prev_output_tokens: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, dict[str, Any]]:
        if self.needs_profile and self.training:
            self.profile(src_tokens, prev_output_tokens)
        return super().forward(src_tokens, src_lengths, prev_output_tokens, *args, **kwargs)

    @property
    def full_context_alignment(self) -> bool:
        """Tells fairseq's `--print-alignment` to align each whole translation in one more pass."""
        return self.decoder.aligns_in_full_context

    def start_search(self, src_tokens: Tensor, beam: int) -> TransformerBeams | RecurrentBeams:
        beams_class = RecurrentBeams if self.decoder.is_recurrent else TransformerBeams
        return beams_class(self.decoder, source_context(self.encoder(src_tokens)), beam)

    @torch.no_grad()
    def profile(self, source: Tensor, prefix: Tensor) -> None:
        """Sets Admin's shortcut weights from one batch, without dropout. Every rank takes the first's."""
        sentences = max(1, PROFILED_TOKENS // max(source.size(1), prefix.size(1)))
        source, prefix = source[:sentences], prefix[:sentences]
        self.eval()
        with (
            # Autocast would keep its copies of the weights, made here without gradients, for the real pass.
            torch.autocast("cuda" if source.is_cuda else "cpu", enabled=False),
            profiling(self.encoder.admin_rules(), source != self.encoder.pad),
            profiling(self.decoder.admin_rules(), prefix != self.decoder.pad),
        ):
            self.decoder.extract_features(prefix, self.encoder(source))
        self.train()

        if torch.distributed.is_initialized():
            for rule in self.encoder.admin_rules() + self.decoder.admin_rules():
                distributed_utils.broadcast(rule.omega_start, 0, distributed_utils.get_data_parallel_group())
        self.needs_profile = False
        logger.info("profiled Admin's shortcut weights on %d sentences", len(source))

    def load_state_dict(self, state_dict: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        weights = {name: value for name, value in state_dict.items() if not STOCK_EXTRAS.search(name)}
        for side in SIDES:
            weights = pruned_weights(weights, side, kept_layers(getattr(self.config, f"{side}_layers_to_keep", None)))
        kwargs.pop("model_cfg", None)  # with it, fairseq would take the layers out again
        result = super().load_state_dict(weights, *args, **kwargs)
        # A state that was saved before the profile has every omega at 1, and still gets one.
        starts = [value for name, value in weights.items() if name.endswith(".omega_start")]
        self.needs_profile = self.needs_profile and all(start == 1 for start in starts)
        return result
