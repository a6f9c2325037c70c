"""Word vectors against a dense form of their equations, counted word by word."""

import math
import random
from fractions import Fraction
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F

from gtrans_plugin.nn import word_vectors as module
from gtrans_plugin.nn.word_vectors import word_vectors

WORDS, UNUSED = 22, 21


def random_pairs(count=80):
    draw = random.Random(0)
    return [[draw.choices(range(low, low + 12), k=draw.randint(1, 14)) for _ in range(count)] for low in (0, 9)]


def vectors_of(sources, targets, words, width):
    return word_vectors(*([torch.tensor(one) for one in side] for side in (sources, targets)), words, width)


def naive_vectors(sources, targets, width):
    right, met = torch.zeros(2, WORDS, WORDS, dtype=torch.float64)
    for word, following in pairwise(word for sentence in sources + targets for word in sentence):
        right[word, following] += 1
    for source, target in zip(sources, targets, strict=True):
        for j, target_word in enumerate(target):
            opposite = math.floor((j + Fraction(1, 2)) / len(target) * len(source))
            for i, source_word in enumerate(source):
                if abs(i - opposite) <= 3:
                    met[source_word, target_word] += 1
                    met[target_word, source_word] += 1
    blocks = []
    for counts in (right, right.T, met):
        contexts = counts.sum(dim=0) ** 0.75
        expected = torch.outer(counts.sum(dim=1), contexts / contexts.sum())
        blocks.append(torch.log(1 + counts / expected).nan_to_num()[:UNUSED])
    left, sizes, _ = torch.linalg.svd(torch.cat(blocks, dim=1), full_matrices=False)
    vectors = F.normalize((left * sizes.sqrt())[:, :width], dim=1)
    return F.normalize(vectors - vectors.mean(dim=0), dim=1).float()


@pytest.mark.parametrize("width", [6, 16, 40])
def test_the_angles_between_words_are_those_of_the_dense_form(width):
    found, wanted = vectors_of(*random_pairs(), WORDS, width), naive_vectors(*random_pairs(), width)
    assert found.shape == (WORDS, width) and not found[UNUSED].any()
    torch.testing.assert_close(found[:UNUSED] @ found[:UNUSED].T, wanted @ wanted.T, atol=2e-3, rtol=0)


def test_a_few_rounds_find_words_of_like_use_in_a_vocabulary_far_larger_than_the_table():
    draw, kinds, size = random.Random(0), 6, 50
    sources = [[kind * size + draw.randrange(size) for kind in range(kinds)] for _ in range(2000)]
    words = 2 * kinds * size
    assert words > 10 * (16 + module.SPARE_VECTORS)
    vectors = vectors_of(sources, [[word + words // 2 for word in one] for one in sources], words, 16)
    nearest = (vectors @ vectors.T).fill_diagonal_(-1).argmax(dim=1)
    assert torch.equal(nearest // size, torch.arange(words) // size)


def test_one_pair_of_one_word_gives_numbers():
    assert vectors_of([[2]], [[2]], 5, 8).isfinite().all()
