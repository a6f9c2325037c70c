"""Beam search that gives fairseq's hypotheses with less work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ..nn.candidates import WordScores
from .limits import FREE_TOKENS


class Beams(Protocol):
    """A model's state for a batch of sentences, each with one beam at first and then several."""

    def step(self, tokens: Tensor) -> WordScores:
        """Each beam's last token [sentences, beams] -> the scores of its next."""

    def follow(self, parents: Tensor) -> None:
        """Makes beam j of sentence i continue what was its beam `parents[i, j]`."""

    def shrink(self, size: int, holes: Tensor, movers: Tensor) -> None:
        """Moves sentences `movers` into the places `holes`, then keeps the first `size`."""


class Hypothesis(NamedTuple):
    score: Tensor  # a scalar, after the length penalty
    tokens: Tensor  # [length], with the end of sentence
    token_scores: Tensor  # [length]


Ranked = tuple[float, Hypothesis]  # with its score on the host


@dataclass(frozen=True)
class BeamSearch:
    """fairseq's rules: of a step's best `2 * beam` candidates, those in the first half that end the
    sentence are kept, and the best `beam` others go on. A sentence is done once `beam` have ended.

    With `stop_after`, it is also done once so many have ended that no live beam is likely to beat.
    """

    beam: int
    pad: int
    unk: int
    eos: int
    min_length: int = 1
    length_penalty: float = 1.0
    unk_penalty: float = 0.0
    stop_after: int | None = None

    def __call__(self, models: Sequence[Beams], first: Tensor, max_length: int) -> list[list[Hypothesis]]:
        """Each sentence's hypotheses, best first. `first` [sentences] is the token that starts each one."""
        finished: list[list[Ranked]] = [[] for _ in range(len(first))]
        sentences = list(range(len(first)))  # those that are still searched, by their row
        tokens = first.view(-1, 1, 1)  # [sentences, beams, step + 1]
        totals = torch.zeros_like(tokens, dtype=torch.float32)  # running scores, in the same shape

        for step in range(max_length + 1):
            allowed = self._allowed_words(models, tokens[:, :, -1], step, max_length)
            scores, parents, words = allowed.best(totals[:, :, -1], 2 * self.beam)
            tokens, totals = _extend(tokens, parents, words), _extend(totals, parents, scores)
            ends = words == self.eos

            ended, live = self._ended(tokens, totals, ends)
            for row, scored in ended:
                if len(finished[sentences[row]]) < self.beam:
                    finished[sentences[row]].append(scored)
            open_rows = [row for row, index in enumerate(sentences) if self._is_open(finished[index], live[row])]
            if not open_rows or step == max_length:
                break

            # A beam ends in one way only, so at least `beam` of the candidates go on.
            going_on = ends.to(torch.uint8).argsort(dim=1, stable=True)[:, : self.beam]
            tokens, totals = pick_beams(tokens, going_on), pick_beams(totals, going_on)
            parents = parents.gather(1, going_on)
            if len(open_rows) < len(sentences):
                order = _close_gaps(models, open_rows, first.device)
                sentences = [sentences[row] for row in order]
                rows = torch.tensor(order).to(first.device, non_blocking=True)
                tokens, totals, parents = tokens[rows], totals[rows], parents[rows]
            for model in models:
                model.follow(parents)

        return [[found for _, found in sorted(scored, key=lambda pair: -pair[0])] for scored in finished]

    def _allowed_words(self, models: Sequence[Beams], last: Tensor, step: int, max_length: int) -> WordScores:
        each = [model.step(last) for model in models]
        scores = each[0]
        if len(each) > 1 or self.unk_penalty:
            log_probs = torch.stack([one.log(one.values) for one in each])
            scores = WordScores(log_probs.logsumexp(dim=0) - math.log(len(each)))
            scores.values[:, :, self.unk] -= self.unk_penalty
        scores.values[:, :, self.pad] = -math.inf
        if step < self.min_length:
            scores.values[:, :, self.eos] = -math.inf
        if step == max_length:
            scores.values[:, :, : self.eos] = -math.inf
            scores.values[:, :, self.eos + 1 :] = -math.inf
        return scores

    def _is_open(self, finished: list[Ranked], best_live: float) -> bool:
        if self.stop_after and sum(score >= best_live for score, _ in finished) >= self.stop_after:
            return False
        return len(finished) < self.beam

    def _ended(self, tokens: Tensor, totals: Tensor, ends: Tensor) -> tuple[list[tuple[int, Ranked]], list[float]]:
        """The candidates that end here, by row, and each row's best live score. The step's one wait for the device."""
        length = tokens.size(2) - 1
        scores = totals[:, :, -1] / length**self.length_penalty
        on_host = torch.where(torch.stack([ends, ~ends]), scores, -math.inf).cpu()
        hope = (length / (length + FREE_TOKENS)) ** self.length_penalty
        on_host, live = on_host[0, :, : self.beam], (hope * on_host[1].amax(dim=1)).tolist()
        places = (on_host > -math.inf).nonzero()
        if len(places) == 0:
            return [], live
        rows, ranks = places.to(tokens.device, non_blocking=True).unbind(1)
        found = map(Hypothesis, scores[rows, ranks], tokens[rows, ranks, 1:], totals[rows, ranks].diff())
        scored = zip(on_host[places.unbind(1)].tolist(), found, strict=True)
        return list(zip(places[:, 0].tolist(), scored, strict=True)), live


def pick_beams(paths: Tensor, beams: Tensor) -> Tensor:
    """[sentences, beams, length] and [sentences, chosen] -> [sentences, chosen, length]"""
    return paths.gather(1, beams.unsqueeze(2).expand(-1, -1, paths.size(2)))


def _extend(paths: Tensor, parents: Tensor, last: Tensor) -> Tensor:
    return torch.cat([pick_beams(paths, parents), last.unsqueeze(2)], dim=2)


def _close_gaps(models: Sequence[Beams], open_rows: list[int], device: torch.device) -> list[int]:
    """Drops finished sentences by moving the last open ones into their places. Gives the new order."""
    size = len(open_rows)
    holes = sorted(set(range(size)).difference(open_rows))
    movers = open_rows[size - len(holes) :]
    moves = torch.tensor([holes, movers], dtype=torch.int64).to(device, non_blocking=True)
    for model in models:
        model.shrink(size, *moves)
    moved = dict(zip(holes, movers, strict=True))
    return [moved.get(row, row) for row in range(size)]
