"""A plugin's own fusion, residual rule or attention is a subclass of one of these, with `@register_part(NAME)`.

The name then is a value of the flag that chooses such a part, in every preset of GTrans and Admin.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..nn.attention import Attention
from ..nn.fusion import LayerFusion
from ..nn.products import batched_product
from ..nn.residual import Residual
from ..options import Kind

PartT = TypeVar("PartT", bound=type[nn.Module])

SUBLAYERS = {"self_attn": "self-attention", "encoder_attn": "cross-attention"}


@dataclass(frozen=True)
class Place:
    """Says where in the model a part stands. `config` has every flag of the model."""

    config: Any = field(repr=False)
    side: str  # "encoder" or "decoder"
    layer: int | None = None  # from 0; a fusion belongs to none
    sublayer: str | None = None  # "self-attention", "cross-attention" or "feed-forward"

    @property
    def width(self) -> int:
        return getattr(self.config, f"{self.side}_embed_dim")

    @property
    def layers(self) -> int:
        return getattr(self.config, f"{self.side}_layers")

    @property
    def heads(self) -> int:
        return getattr(self.config, f"{self.side}_attention_heads")


class Fusion(LayerFusion):
    """Turns the states of all of a stack's layers into its result. Each position must be fused by itself."""

    def __init__(self, place: Place) -> None:
        super().__init__([range(place.layers)], gated=False)
        self.place = place

    @property
    def is_gated(self) -> bool:
        return True

    def fuse(self, states: Tensor) -> Tensor:
        """Turns [1 + layers, batch, length, width] into [batch, length, width]. The first is the stack's input."""
        return states[-1]

    def forward(
        self, outputs: Iterable[Tensor], norm: Callable[[Tensor], Tensor] | None = None, embedded: Tensor | None = None
    ) -> Tensor:
        assert embedded is not None
        fused = self.fuse(torch.stack([embedded, *outputs]))
        return (fused if norm is None else norm(fused)).unsqueeze(0)


class ResidualRule(Residual):
    """A sublayer `f` computes `rule(x, f(rule.enter(x)))`. Both methods take and give [batch, length, width].

    `normalise` is the rule's own LayerNorm. As it stands, this is post-LN.
    """

    needs_final_norm = False  # as pre-LN does, which leaves the stream as it is

    def __init__(self, place: Place) -> None:
        super().__init__(place.width)
        self.place = place


class AttentionRule(nn.Module):
    """Decides how much each query attends to each key. As it stands, this is scaled dot-product attention."""

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place

    def forward(self, queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
        """Gives weights [batch, heads, queries, keys] from two of [batch, heads, length, head_width].

        `mask` broadcasts to the weights, and is -inf where a key is hidden. In a search, a self-attention gets the
        newest query alone, with the keys of all positions up to it.
        """
        scores = batched_product(queries, keys.transpose(2, 3)).float()
        return (scores * queries.size(3) ** -0.5 + mask).softmax(dim=3)


REGISTERED: dict[type[nn.Module], dict[str, Any]] = {Fusion: {}, ResidualRule: {}, AttentionRule: {}}
_built_in: dict[type[nn.Module], set[str]] = {base: set() for base in REGISTERED}


def register_part(name: str) -> Callable[[PartT], PartT]:
    """Registers a subclass of `Fusion`, `ResidualRule` or `AttentionRule` under a name, which checkpoints store."""
    if not isinstance(name, str) or not name:
        raise InputError('register_part takes a name, as in @register_part("mine")')

    def register(part: PartT) -> PartT:
        base = next((base for base in REGISTERED if isinstance(part, type) and issubclass(part, base)), None)
        if base is None:
            raise InputError(f"the part {name!r} must derive from Fusion, ResidualRule or AttentionRule")
        if name in REGISTERED[base] or name in _built_in[base]:
            raise InputError(f"the name {name!r} is taken by another {base.__name__}")
        REGISTERED[base][name] = part
        return part

    return register


@dataclass(frozen=True)
class _Names:
    """Holds a flag's choices, which grow as plugins are imported."""

    base: type[nn.Module]
    built_in: tuple[str, ...]

    def __iter__(self) -> Iterator[str]:
        return iter((*self.built_in, *REGISTERED[self.base]))


def part_name(base: type[nn.Module], *built_in: str) -> Kind:
    """Gives the kind of a flag that names one of our own parts, or a registered subclass of `base`."""
    _built_in[base].update(built_in)
    names = _Names(base, built_in)
    description = f"one of {', '.join(built_in)}, or a name that --user-dir registers"
    return Kind(description, lambda value: value in names, {"choices": names})


def install_rules(stack: Any, place: Place) -> None:
    """Puts the registered rules that the flags name into each layer of a new stack."""
    residual = REGISTERED[ResidualRule].get(place.config.residual)
    attention = REGISTERED[AttentionRule].get(place.config.attention_rule)
    for index, layer in enumerate(stack.layers if residual or attention else ()):
        for name, module in list(layer.named_modules()):
            own = replace(place, layer=index, sublayer=SUBLAYERS.get(name.removesuffix("_layer_norm"), "feed-forward"))
            if residual and isinstance(module, Residual):
                layer.set_submodule(name, residual(own))
            elif attention and isinstance(module, Attention):
                module.rule = attention(own)
    if residual and residual.needs_final_norm and stack.layer_norm is None:
        stack.layer_norm = nn.LayerNorm(place.width)
