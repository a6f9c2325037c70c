"""The simpler simple recurrent unit, SSRU, stands in for a decoder's self-attention (Kim et al. 2019).

With `f_t = sigmoid(W_f x_t + b)`, its state is `c_t = f_t * c_(t-1) + (1 - f_t) * W x_t`, and it gives `relu(c_t)`.
No product reads the state, so training needs only one cheap scan along the sentence.
"""

from typing import Any

import torch
from torch import Tensor, nn

# As an operator of torch's, the scan is one node to `--compile`, which would otherwise unroll it for each length.
SCAN = "gtrans::scan"
torch.library.define(SCAN, "(Tensor links, Tensor terms, bool backwards) -> Tensor")


def scan(factors: Tensor, terms: Tensor) -> Tensor:
    """Gives every `c_t = factors_t * c_(t-1) + terms_t`, from a state of 0. All are [batch, length, width]."""
    return torch.ops.gtrans.scan(factors[:, 1:], terms, False)


def scan_in_turn(links: Tensor, terms: Tensor, backwards: bool) -> Tensor:
    """Goes over the positions one by one, which reads each number once. `links` are the factors between them."""
    states = terms.clone(memory_format=torch.contiguous_format)
    order = slice(None, None, -1 if backwards else 1)
    columns = states.unbind(1)[order]
    for link, before, state in zip(links.unbind(1)[order], columns, columns[1:], strict=False):
        state.addcmul_(link, before)
    return states


def scan_by_doubling(links: Tensor, terms: Tensor, backwards: bool) -> Tensor:
    """Doubles each state's reach in every round, so a GPU gets few calls. With no division, nothing can overflow."""
    states, reach = terms.clone(memory_format=torch.contiguous_format), 1
    while reach < states.size(1):
        earlier, later = states[:, :-reach], states[:, reach:]
        giver, taker = (later, earlier) if backwards else (earlier, later)
        taker += links * giver
        links = links[:, :-reach] * links[:, reach:]
        reach *= 2
    return states


def _keep_for_gradient(ctx: Any, inputs: tuple[Tensor, Tensor, bool], output: Tensor) -> None:
    assert not inputs[2], "only the forward scan has a gradient"
    ctx.save_for_backward(inputs[0], output)


def _scan_gradient(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
    links, states = ctx.saved_tensors
    terms_grad = torch.ops.gtrans.scan(links, grad, True)
    return terms_grad[:, 1:] * states[:, :-1], terms_grad, None


torch.library.impl(SCAN, "cpu", scan_in_turn)
torch.library.impl(SCAN, "default", scan_by_doubling)
torch.library.register_fake(SCAN, lambda _links, terms, _backwards: terms.new_empty(terms.shape))
torch.library.register_autograd(SCAN, _scan_gradient, setup_context=_keep_for_gradient)


class RecurrentState:
    """Holds one unit's state after the tokens that it has read, [batch, 1, width]."""

    def __init__(self) -> None:
        self.length = 0
        self.state = torch.empty(0)

    def advance(self, forget: Tensor, values: Tensor) -> Tensor:
        """Reads the next tokens' gates and values [batch, length, width], and gives the state after each."""
        terms = (1 - forget) * values
        if self.length:
            terms[:, :1] += forget[:, :1] * self.state
        states = scan(forget, terms)
        self.state, self.length = states[:, -1:], self.length + states.size(1)
        return states

    def select(self, rows: Tensor) -> None:
        self.state = self.state.index_select(0, rows)

    def shrink(self, size: int, holes: Tensor, movers: Tensor) -> None:
        self.state = self.state.index_copy(0, holes, self.state[movers])[:size]


class BeamStates(RecurrentState):
    """Holds a state for each beam, [sentences, beams, width]. The second axis is then not time."""

    def advance(self, forget: Tensor, values: Tensor) -> Tensor:
        self.state = torch.lerp(values, self.state if self.length else torch.zeros_like(values), forget)
        self.length += 1
        return self.state


class SSRU(nn.Module):
    """It is called as `SelfAttention` is, and has no use for a rotation or the first layer's values."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.f_proj = nn.Linear(width, width)
        self.v_proj = nn.Linear(width, width, bias=False)
        for projection in (self.f_proj, self.v_proj):
            nn.init.xavier_uniform_(projection.weight)
        nn.init.zeros_(self.f_proj.bias)

    def forward(self, x: Tensor, mask: Tensor, history: RecurrentState | None = None, *_: Any) -> Tensor:
        """Reads `x` [batch, length, width], and keeps its state in fp32.

        `mask` [batch, 1, length, 1] is -inf at padding, where the gate then keeps the whole state.
        """
        values = self.v_proj(x)
        precise = torch.promote_types(values.dtype, torch.float32)
        forget = (self.f_proj(x).to(precise) - mask.squeeze(1)).sigmoid()
        if history is None:
            return scan(forget, (1 - forget) * values).to(values.dtype).relu()
        return history.advance(forget, values.to(precise)).to(values.dtype).relu()
