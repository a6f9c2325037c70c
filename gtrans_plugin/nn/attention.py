"""This file has multi-head attention, with fairseq's parameter names and initialisation.

Masks are additive (0 or -inf) and broadcast to [batch, heads, queries, keys].
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .dropout import Dropout
from .linear import JoinedLinear
from .positions import rotate

NORM_EPSILON = 1e-6
# torch's CPU kernels are several times too slow on rows as short as attention's. See `softmax` and `rms_norm`.
VECTOR = 16  # floats in a processor's widest register
WORTH_PADDING = 1024  # scores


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

    def extend(self, keys_values: Tensor) -> Tensor:
        """Appends keys and values [2, batch, heads, new, head_width], and gives all that it now holds."""
        start, end = self.length, self.length + keys_values.size(3)
        if start == 0 or end > self.buffer.size(3):
            _, batch, heads, _, head_width = keys_values.shape
            larger = keys_values.new_empty(2, batch, heads, max(2 * end, self.reserve), head_width)
            if start:
                larger[:, :, :, :start] = self.filled
            self.buffer = larger
        self.buffer[:, :, :, start:end] = keys_values
        self.length = end
        return self.filled

    @property
    def filled(self) -> Tensor:
        return self.buffer[:, :, :, : self.length]


class Attention(nn.Module):
    """Holds the projections and the computation that self-attention and cross-attention share."""

    def __init__(self, width: int, heads: int, dropout: float, memory_width: int, qk_norm: bool = False) -> None:
        super().__init__()
        self.qk_norm = qk_norm
        self.heads = heads
        self.head_width = width // heads
        self.k_proj = nn.Linear(memory_width, width)
        self.v_proj = nn.Linear(memory_width, width)
        self.q_proj = nn.Linear(width, width)
        self.out_proj = nn.Linear(width, width)
        self.dropout = Dropout(dropout)

        for projection in (self.k_proj, self.v_proj, self.q_proj):
            nn.init.xavier_uniform_(projection.weight, gain=2**-0.5 if memory_width == width else 1.0)
        nn.init.xavier_uniform_(self.out_proj.weight)
        nn.init.zeros_(self.out_proj.bias)

    def split_heads(self, x: Tensor) -> Tensor:
        """Reshapes [batch, length, parts * width] to [batch, length, parts, heads, head_width]."""
        return x.unflatten(2, (-1, self.heads, self.head_width))

    def normalise(self, x: Tensor) -> Tensor:
        """Scales queries or keys [..., head_width] to a root mean square of 1, if `qk_norm` is set."""
        return rms_norm(x, NORM_EPSILON) if self.qk_norm else x

    def weights(self, queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
        """Gives the attention weights [batch, heads, query_length, key_length], in fp32."""
        scores = (queries @ keys.transpose(2, 3)).float()
        return softmax(torch.add(mask, scores, alpha=self.head_width**-0.5))

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        """Attends with inputs [batch, heads, length, head_width], and gives [batch, query_length, width]."""
        is_search = torch.is_inference_mode_enabled() and len(queries) > 8
        if queries.is_cpu and (is_search or queries.dtype == torch.bfloat16):
            # Many small products run faster batched than in the fused kernel's loop; in bfloat16, ten times.
            mixed = self.dropout(self.weights(queries, keys, mask).to(values.dtype)) @ values
        else:
            mixed = F.scaled_dot_product_attention(queries, keys, values, mask, self.dropout.active_rate)
        return self.out_proj(mixed.transpose(1, 2).flatten(2))


class SelfAttention(Attention):
    """Lets each position of a sequence attend to the positions of the same sequence."""

    def __init__(self, width: int, heads: int, dropout: float, qk_norm: bool = False) -> None:
        super().__init__(width, heads, dropout, width, qk_norm)
        self.qkv_proj = JoinedLinear(self.q_proj, self.k_proj, self.v_proj)
        self.value_gate: nn.Parameter | None = None  # the first layer's share of the values, before a sigmoid

    def forward(
        self,
        x: Tensor,
        mask: Tensor,
        history: KeyValueCache | None = None,
        rotation: Tensor | None = None,
        first_values: Tensor | None = None,
    ) -> Tensor:
        """Attends within `x` [batch, length, width]. With a history, it attends to the earlier tokens too.

        `first_values` are those of the stack's first layer, in the shape of `x`.
        """
        parts = self.split_heads(self.qkv_proj(x))
        if self.qk_norm or rotation is not None or self.value_gate is not None:
            queries_and_keys, values = parts.split([2, 1], dim=2)
            if self.value_gate is not None:
                assert first_values is not None
                values = torch.lerp(values, self.split_heads(first_values), self.value_gate.sigmoid().to(values.dtype))
            queries_and_keys = self.normalise(queries_and_keys)
            if rotation is not None:
                queries_and_keys = rotate(queries_and_keys, rotation)
            parts = torch.cat([queries_and_keys, values], dim=2)
        if history is None:
            # Unbinding before transposing lets the three gradients be joined in one copy.
            queries, keys, values = (part.transpose(1, 2) for part in parts.unbind(2))
        else:
            parts = parts.permute(2, 0, 3, 1, 4)
            queries = parts[0]
            keys, values = history.extend(parts[1:]).unbind()
        return self.attend(queries, keys, values, mask)


class CrossAttention(Attention):
    """Lets each position of the target attend to the encoder's result, which is called the memory."""

    def __init__(self, width: int, heads: int, dropout: float, memory_width: int, qk_norm: bool = False) -> None:
        super().__init__(width, heads, dropout, memory_width, qk_norm)
        self.kv_proj = JoinedLinear(self.k_proj, self.v_proj)

    def keys_and_values(self, memory: Tensor) -> Tensor:
        """Projects the memory [batch, length, memory_width] to [2, batch, heads, length, head_width]."""
        parts = self.split_heads(self.kv_proj(memory))
        if self.qk_norm:
            keys, values = parts.unbind(2)
            parts = torch.stack([self.normalise(keys), values], dim=2)
        return parts.permute(2, 0, 3, 1, 4)

    def queries(self, x: Tensor) -> Tensor:
        """Projects `x` [batch, length, width] to queries [batch, heads, length, head_width]."""
        return self.normalise(self.q_proj(x).unflatten(2, (self.heads, self.head_width))).transpose(1, 2)

    def forward(self, x: Tensor, keys_values: Tensor, mask: Tensor) -> Tensor:
        """Attends from `x` [batch, length, width] to what `keys_and_values` gave, and keeps its shape."""
        keys, values = keys_values.unbind()
        return self.attend(self.queries(x), keys, values, mask)

    def alignment(self, x: Tensor, keys_values: Tensor, mask: Tensor) -> Tensor:
        """Gives the mean of the heads' attention weights, [batch, length, source_length]."""
        return self.weights(self.queries(x), keys_values[0], mask).mean(dim=1)


def softmax(scores: Tensor) -> Tensor:
    """Takes the softmax over the last axis. It pads a short row, which a CPU would take one number at a time."""
    length = scores.size(-1)
    if not scores.is_cpu or length >= VECTOR or scores.numel() < WORTH_PADDING:
        return scores.softmax(dim=-1)
    return F.pad(scores, (0, VECTOR - length), value=-torch.inf).softmax(dim=-1)[..., :length]


def rms_norm(x: Tensor, epsilon: float) -> Tensor:
    """Scales the last axis to a root mean square of 1, with no learned gain."""
    if x.is_cpu and x.requires_grad:
        return _RMSNorm.apply(x, epsilon)
    return F.rms_norm(x, x.shape[-1:], eps=epsilon).to(x.dtype)


class _RMSNorm(torch.autograd.Function):
    """Computes the gradient in one formula. On a CPU, torch differentiates each step apart, and in fp32."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, epsilon: float) -> Tensor:
        precise = torch.promote_types(x.dtype, torch.float32)
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=precise)
        scale = length.square_().div_(x.size(-1)).add_(epsilon).rsqrt_().to(x.dtype)
        y = x * scale
        ctx.save_for_backward(y, scale)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        y, scale = ctx.saved_tensors
        along = (grad * y).sum(dim=-1, keepdim=True)
        return torch.addcmul(grad, y, along, value=-1 / y.size(-1)).mul_(scale), None
