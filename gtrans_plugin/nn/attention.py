"""This file has multi-head attention, with fairseq's parameter names and initialisation.

Masks are additive (-inf hides a key) and broadcast to [batch, heads, queries, keys].
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .alterations import is_unaltered
from .dropout import Dropout
from .heads import rms_norm, rotate_and_mix
from .linear import Freezing, FrozenLinear, can_join, joined_linear, joined_weights
from .products import batched_product

NORM_EPSILON = 1e-6
# torch's CPU kernels are several times too slow on rows as short as attention's. See `softmax`.
VECTOR = 16  # floats in a processor's widest register
WORTH_PADDING = 1024  # scores

KeysValues = Tensor | tuple[Tensor, Tensor]  # each [batch, heads, length, head_width], stacked or apart


def additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """Turns booleans [batch, queries or 1, keys] into a mask [batch, 1, queries or 1, keys]."""
    return aligned(torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf).unsqueeze(1))


def aligned(mask: Tensor) -> Tensor:
    """Lays a mask out as a GPU's attention kernel wants it, which would otherwise convert it in every layer.

    It has autocast's type, and each row starts at a multiple of 16 elements.
    """
    if mask.is_cpu:
        return mask
    if torch.is_autocast_enabled("cuda"):
        mask = mask.to(torch.get_autocast_dtype("cuda"))
    return F.pad(mask, (0, -mask.size(3) % 16))[:, :, :, : mask.size(3)]


def causal_mask(real: Tensor, dtype: torch.dtype, first: int = 0) -> Tensor:
    """Makes the mask that hides later tokens and padding, for the queries from position `first` on.

    `real` [batch, length] marks the tokens that are not padding.
    """
    index = torch.arange(real.size(1), device=real.device)
    not_later = index <= index[first:, None]
    # Padding on the left has no real token to look at, and a row of -inf would give NaN.
    nothing_yet = real.cumsum(dim=1)[:, first:, None] == 0
    return additive_mask(not_later & (real[:, None] | nothing_yet), dtype)


class KeyValueCache:
    """Holds the keys and values that one self-attention has seen, in a buffer that doubles when it is full."""

    def __init__(self, reserve: int) -> None:
        self.reserve = reserve
        self.length = 0
        self.buffer = torch.empty(0)  # [2, batch, heads, capacity, head_width] once used

    def extend(self, keys_values: KeysValues) -> Tensor:
        """Appends keys and values, and gives all that it now holds, stacked."""
        keys = keys_values[0]
        batch, heads, new, head_width = keys.shape
        start, end = self.length, self.length + new
        if start == 0 or end > self.buffer.size(3):
            larger = keys.new_empty(2, batch, heads, max(2 * end, self.reserve), head_width)
            if start:
                larger[:, :, :, :start] = self.filled
            self.buffer = larger
        place = self.buffer[:, :, :, start:end]
        if isinstance(keys_values, Tensor):
            place.copy_(keys_values)
        else:
            place[0], place[1] = keys_values
        self.length = end
        return self.filled

    @property
    def filled(self) -> Tensor:
        return self.buffer[:, :, :, : self.length]

    def select(self, rows: Tensor) -> None:
        self.buffer = self.buffer.index_select(1, rows)

    def shrink(self, size: int, holes: Tensor, movers: Tensor) -> None:
        filled = self.filled
        filled[:, holes] = filled[:, movers]
        self.buffer = self.buffer[:, :size]


class Attention(Freezing):
    """Holds the projections and the computation that self-attention and cross-attention share."""

    def __init__(
        self,
        width: int,
        heads: int,
        dropout: float,
        memory_width: int,
        qk_norm: bool = False,
        head_width: int | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.qk_norm = qk_norm
        self.heads = heads
        self.head_width = head_width or width // heads
        inner_width = heads * self.head_width
        self.k_proj = nn.Linear(memory_width, inner_width, bias)
        self.v_proj = nn.Linear(memory_width, inner_width, bias)
        self.q_proj = nn.Linear(width, inner_width, bias)
        self.out_proj = nn.Linear(inner_width, width, bias)
        self.dropout = Dropout(dropout)
        self.rule: nn.Module | None = None  # a plugin's way to weigh the keys
        self.frozen_projections: FrozenLinear | None = None

        for projection in (self.k_proj, self.v_proj, self.q_proj):
            nn.init.xavier_uniform_(projection.weight, gain=2**-0.5 if memory_width == width else 1.0)
        nn.init.xavier_uniform_(self.out_proj.weight)
        if bias:
            nn.init.zeros_(self.out_proj.bias)

    @property
    def projections(self) -> tuple[nn.Linear, ...]:
        """Gives the projections that read one input, and so run as one product."""
        raise NotImplementedError

    def freeze(self, linear: type[FrozenLinear]) -> None:
        if can_join(self.projections):
            self.frozen_projections = linear(*joined_weights(self.projections))

    def project(self, x: Tensor) -> Tensor:
        """Applies the `projections` to [batch, length, width], and gives [batch, length, parts, heads, head_width]."""
        frozen = self.frozen_projections
        return self.split_heads(joined_linear(x, self.projections) if frozen is None else frozen(x))

    def split_heads(self, x: Tensor) -> Tensor:
        """Reshapes [batch, length, parts * width] to [batch, length, parts, heads, head_width]."""
        return x.unflatten(2, (-1, self.heads, self.head_width))

    def normalise(self, x: Tensor) -> Tensor:
        """Scales queries or keys [..., head_width] to a root mean square of 1, if `qk_norm` is set."""
        return rms_norm(x, NORM_EPSILON) if self.qk_norm else x

    def weights(self, queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
        """Gives the attention weights [batch, heads, query_length, key_length], in fp32."""
        if self.rule is not None:
            return self.rule(queries, keys, mask)
        scores = batched_product(queries, keys.transpose(2, 3)).float()
        return softmax(torch.add(mask, scores, alpha=self.head_width**-0.5))

    def _can_fuse(self) -> bool:
        """Tells whether torch's kernel, which does the work of `weights` and `dropout`, computes what they do."""
        return self.rule is None and is_unaltered(self, type(self)) and is_unaltered(self.dropout, Dropout)

    def attend(self, queries: Tensor, keys_values: KeysValues, mask: Tensor) -> Tensor:
        """Attends with inputs [batch, heads, length, head_width], and gives [batch, query_length, width]."""
        keys, values = keys_values.unbind() if isinstance(keys_values, Tensor) else keys_values
        is_search = not self.training and torch.is_inference_mode_enabled() and len(queries) > 8
        # Many small products run faster batched than in the fused kernel's loop; in bfloat16, ten times.
        if (queries.is_cpu and (is_search or queries.dtype == torch.bfloat16)) or not self._can_fuse():
            mixed = batched_product(self.dropout(self.weights(queries, keys, mask).to(values.dtype)), values)
        else:
            mixed = F.scaled_dot_product_attention(queries, keys, values, mask, self.dropout.active_rate)
        return self.out_proj(mixed.transpose(1, 2).flatten(2))


class SelfAttention(Attention):
    """Lets each position of a sequence attend to the positions of the same sequence."""

    def __init__(
        self,
        width: int,
        heads: int,
        dropout: float,
        qk_norm: bool = False,
        head_width: int | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__(width, heads, dropout, width, qk_norm, head_width, bias)
        self.value_gate: nn.Parameter | None = None  # the first layer's share of the values, before a sigmoid
        self.frozen_share: Tensor | None = None

    @property
    def projections(self) -> tuple[nn.Linear, ...]:
        return self.q_proj, self.k_proj, self.v_proj

    @property
    def value_share(self) -> Tensor | None:
        if self.frozen_share is None and self.value_gate is not None:
            return self.value_gate.sigmoid()
        return self.frozen_share

    def freeze(self, linear: type[FrozenLinear]) -> None:
        super().freeze(linear)
        self.frozen_share = self.value_share

    def forward(
        self,
        x: Tensor,
        mask: Tensor,
        history: KeyValueCache | None = None,
        rotation: Tensor | None = None,
        first_values: list[Tensor] | None = None,
    ) -> Tensor:
        """Attends within `x` [batch, length, width]. With a history, it attends to the earlier tokens too.

        A stack's first layer leaves its values [batch, length, heads, head_width] in the empty `first_values`, for the
        layers that fuse them.
        """
        parts = self.project(x)
        keys_values: KeysValues
        if self.qk_norm or rotation is not None or first_values is not None:
            share = self.value_share
            queries_and_keys, values = rotate_and_mix(parts, rotation, first_values[0] if first_values else None, share)
            if first_values is not None and not first_values:
                first_values.append(values.contiguous())
            # A rotation keeps lengths, so normalising may come second, where its input is contiguous.
            queries, keys = self.normalise(queries_and_keys).unbind(2)
            queries, keys_values = queries.transpose(1, 2), (keys.transpose(1, 2), values.transpose(1, 2))
        elif history is None:
            # Unbinding before transposing lets the three gradients be joined in one copy.
            queries, keys, values = (part.transpose(1, 2) for part in parts.unbind(2))
            keys_values = keys, values
        else:
            parts = parts.permute(2, 0, 3, 1, 4)
            queries, keys_values = parts[0], parts[1:]
        return self.attend(queries, keys_values if history is None else history.extend(keys_values), mask)


class CrossAttention(Attention):
    """Lets each position of the target attend to the encoder's result, which is called the memory."""

    @property
    def projections(self) -> tuple[nn.Linear, ...]:
        return self.k_proj, self.v_proj

    def keys_and_values(self, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Projects the memory [batch, length, memory_width] to two of [batch, heads, length, head_width]."""
        keys, values = self.project(memory).unbind(2)
        return self.normalise(keys).transpose(1, 2), values.transpose(1, 2)

    def queries(self, x: Tensor) -> Tensor:
        """Projects `x` [batch, length, width] to queries [batch, heads, length, head_width]."""
        return self.normalise(self.q_proj(x).unflatten(2, (self.heads, self.head_width))).transpose(1, 2)

    def forward(self, x: Tensor, keys_values: KeysValues, mask: Tensor) -> Tensor:
        """Attends from `x` [batch, length, width] to what `keys_and_values` gave, and keeps its shape."""
        return self.attend(self.queries(x), keys_values, mask)

    def alignment(self, x: Tensor, keys_values: KeysValues, mask: Tensor) -> Tensor:
        """Gives the attention weights [batch, heads, length, source_length], in fp32."""
        return self.weights(self.queries(x), keys_values[0], mask)


def joined_keys_and_values(attentions: Sequence[CrossAttention], memory: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Gives what `keys_and_values` does for each of a stack's attentions, from two products in all."""
    first = attentions[0]
    keys = first.normalise(first.split_heads(joined_linear(memory, [one.k_proj for one in attentions])))
    values = first.split_heads(joined_linear(memory, [one.v_proj for one in attentions]))
    return [(k.transpose(1, 2), v.transpose(1, 2)) for k, v in zip(keys.unbind(2), values.unbind(2), strict=True)]


def softmax(scores: Tensor) -> Tensor:
    """Takes the softmax over the last axis. It pads a short row, which a CPU would take one number at a time."""
    length = scores.size(-1)
    if not scores.is_cpu or torch.compiler.is_compiling() or length >= VECTOR or scores.numel() < WORTH_PADDING:
        return scores.softmax(dim=-1)
    return F.pad(scores, (0, VECTOR - length), value=-torch.inf).softmax(dim=-1)[..., :length]
