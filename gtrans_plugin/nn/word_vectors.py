"""Word vectors that are counted from parallel text, for a new model's embeddings to start from.

A word is described by its left neighbours, its right neighbours, and the words that stand at about its place in the
translation. Each count becomes `log(1 + observed / expected)`, and the vectors are the leading singular vectors of that
sparse matrix, as in Levy, Goldberg and Dagan (2015). So words of like use start close together, in either language.
"""

import warnings
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

REACH = 3  # a target word meets the source words that are up to so far from its own share of the sentence
RARE_CONTEXT_POWER = 0.75  # below 1, it keeps a chance meeting with a rare word from counting the most
SPARE_VECTORS, ROUNDS = 16, 3  # of the subspace iteration


def word_vectors(sources: Sequence[Tensor], targets: Sequence[Tensor], words: int, width: int) -> Tensor:
    """Gives [words, width] from pairs of sentences, each [length]. A row has length 1, or 0 if its word never occurs.

    It draws from torch's generator.
    """
    source, target = torch.cat(list(sources)), torch.cat(list(targets))
    text = torch.cat([source, target])
    neighbours = _counted(text[:-1], text[1:], words)
    in_source, in_target = _meetings(*(torch.tensor([len(one) for one in side]) for side in (sources, targets)))
    met = _counted(source[in_source], target[in_target], words)
    contexts = [_association(counts) for counts in (neighbours, neighbours.t(), met + met.t())]
    occurs = torch.bincount(text, minlength=words).bool().unsqueeze(1)
    vectors = F.normalize(_leading_vectors(torch.cat(contexts, dim=1), width), dim=1) * occurs
    # The first singular vector is much the same for all words, and would leave the output layer little to tell apart.
    centred = (vectors - vectors.sum(dim=0) / occurs.sum()) * occurs
    # The turn gives every column the same scale, as Adam's steps have.
    return F.normalize(centred, dim=1) @ torch.linalg.qr(torch.randn(width, width)).Q


def _meetings(source_lengths: Tensor, target_lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Gives each meeting's places in the joined sources and in the joined targets, from their [pairs] lengths."""
    pair = torch.repeat_interleave(target_lengths)  # of each target token
    place = torch.arange(len(pair)) - (target_lengths.cumsum(0) - target_lengths)[pair]
    length = source_lengths[pair].unsqueeze(1)
    opposite = (2 * place + 1).unsqueeze(1) * length // (2 * target_lengths[pair].unsqueeze(1))
    near = opposite + torch.arange(-REACH, REACH + 1)
    is_inside = (near >= 0) & (near < length)
    near += (source_lengths.cumsum(0) - source_lengths)[pair].unsqueeze(1)
    return near[is_inside], torch.arange(len(pair)).unsqueeze(1).expand_as(near)[is_inside]


def _counted(rows: Tensor, columns: Tensor, words: int) -> Tensor:
    """Counts each pair of words, in a sparse [words, words]."""
    pairs, counts = (rows * words + columns).unique(return_counts=True)
    indices = torch.stack([pairs // words, pairs % words])
    return torch.sparse_coo_tensor(indices, counts.float(), (words, words), is_coalesced=True, check_invariants=False)


def _association(counts: Tensor) -> Tensor:
    counts = counts.coalesce()
    (rows, columns), observed = counts.indices(), counts.values()
    of_word = torch.bincount(rows, observed, len(counts))
    of_context = torch.bincount(columns, observed, len(counts)) ** RARE_CONTEXT_POWER
    expected = of_word[rows] * of_context[columns] / of_context.sum()
    values = (observed / expected).log1p()
    return torch.sparse_coo_tensor(counts.indices(), values, counts.shape, is_coalesced=True, check_invariants=False)


def _leading_vectors(matrix: Tensor, width: int) -> Tensor:
    """Gives `U sqrt(S)` of a sparse matrix, as [rows, width]."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        forward, backward = matrix.to_sparse_csr(), matrix.t().to_sparse_csr()
    basis = torch.randn(len(matrix), width + SPARE_VECTORS)
    for _ in range(ROUNDS):
        basis = torch.linalg.qr(forward @ (backward @ basis)).Q
    projected = backward @ basis
    squares, directions = torch.linalg.eigh(projected.T @ projected)
    vectors = (basis @ directions * squares.clamp(min=0) ** 0.25)[:, -width:]
    return F.pad(vectors, (0, width - vectors.size(1)))  # a vocabulary may have fewer words than the table has columns
