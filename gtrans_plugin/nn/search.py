"""Beam search that gives fairseq's hypotheses with less work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor


class Beams(Protocol):
    """A model's state for a batch of sentences, each with one beam at first and then several."""

    def step(self, tokens: Tensor) -> Tensor:
        """Each beam's last token [sentences, beams] -> fp32 log-probabilities [sentences, beams, vocabulary]."""

    def follow(self, parents: Tensor) -> None:
        """Makes beam j of sentence i continue what was its beam `parents[i, j]`."""

    def shrink(self, size: int, holes: Tensor, movers: Tensor) -> None:
        """Moves sentences `movers` into the places `holes`, then keeps the first `size`."""


class Hypothesis(NamedTuple):
    score: Tensor  # a scalar, after the length penalty
    tokens: Tensor  # [length], with the end of sentence
    token_scores: Tensor  # [length]


@dataclass(frozen=True)
class BeamSearch:
    """fairseq's rules: of a step's best `2 * beam` candidates, those in the first half that end the
    sentence are kept, and the best `beam` others go on. A sentence is done once `beam` have ended.
    """

    beam: int
    pad: int
    unk: int
    eos: int
    min_length: int = 1
    length_penalty: float = 1.0
    unk_penalty: float = 0.0

    def __call__(self, models: Sequence[Beams], first: Tensor, max_length: int) -> list[list[Hypothesis]]:
        """Each sentence's hypotheses, best first. `first` [sentences] is the token that starts each one."""
        finished: list[list[tuple[float, Hypothesis]]] = [[] for _ in range(len(first))]
        sentences = list(range(len(first)))  # those that are still searched, by their row
        tokens = first.view(-1, 1, 1)  # [sentences, beams, step + 1]
        totals = torch.zeros_like(tokens, dtype=torch.float32)  # running scores, in the same shape

        for step in range(max_length + 1):
            log_probs = self._allowed_log_probs(models, tokens[:, :, -1], step, max_length)
            scores, parents, words = best_candidates(log_probs, totals[:, :, -1], 2 * self.beam)
            tokens, totals = _extend(tokens, parents, words), _extend(totals, parents, scores)
            ends = words == self.eos

            for row, scored in self._ended(tokens, totals, ends):
                if len(finished[sentences[row]]) < self.beam:
                    finished[sentences[row]].append(scored)
            open_rows = [row for row, index in enumerate(sentences) if len(finished[index]) < self.beam]
            if not open_rows or step == max_length:
                break

            # A beam ends in one way only, so at least `beam` of the candidates go on.
            going_on = ends.to(torch.uint8).argsort(dim=1, stable=True)[:, : self.beam]
            tokens, totals = pick_beams(tokens, going_on), pick_beams(totals, going_on)
            parents = parents.gather(1, going_on)
            if len(open_rows) < len(sentences):
                order = _close_gaps(models, open_rows, first.device)
                sentences = [sentences[row] for row in order]
                tokens, totals, parents = tokens[order], totals[order], parents[order]
            for model in models:
                model.follow(parents)

        return [[found for _, found in sorted(scored, key=lambda pair: -pair[0])] for scored in finished]

    def _allowed_log_probs(self, models: Sequence[Beams], last: Tensor, step: int, max_length: int) -> Tensor:
        each = [model.step(last) for model in models]
        log_probs = each[0] if len(each) == 1 else torch.stack(each).logsumexp(dim=0) - math.log(len(each))
        log_probs[:, :, self.pad] = -math.inf
        if self.unk_penalty:
            log_probs[:, :, self.unk] -= self.unk_penalty
        if step < self.min_length:
            log_probs[:, :, self.eos] = -math.inf
        if step == max_length:
            log_probs[:, :, : self.eos] = -math.inf
            log_probs[:, :, self.eos + 1 :] = -math.inf
        return log_probs

    def _ended(self, tokens: Tensor, totals: Tensor, ends: Tensor) -> list[tuple[int, tuple[float, Hypothesis]]]:
        """The candidates that end here, as (row, (score, hypothesis)). The step's one wait for the device."""
        scores = totals[:, : self.beam, -1] / (tokens.size(2) - 1) ** self.length_penalty
        on_host = scores.masked_fill(~ends[:, : self.beam], -math.inf).cpu()
        places = (on_host > -math.inf).nonzero()
        if len(places) == 0:
            return []
        rows, ranks = places.to(tokens.device, non_blocking=True).unbind(1)
        found = map(Hypothesis, scores[rows, ranks], tokens[rows, ranks, 1:], totals[rows, ranks].diff())
        scored = zip(on_host[places.unbind(1)].tolist(), found, strict=True)
        return list(zip(places[:, 0].tolist(), scored, strict=True))


_BLOCK = 64


def best_candidates(log_probs: Tensor, totals: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The `count` best of `totals` [sentences, beams] plus `log_probs` [sentences, beams, vocabulary].

    Gives their scores, beams and words, each [sentences, count]. The best words lie in the blocks with the
    best maxima, and taking maxima is several times faster than `topk` over the whole vocabulary.
    """
    vocabulary = log_probs.size(2)
    blocks, rest = divmod(vocabulary, _BLOCK)
    if blocks < count:
        scores, places = (log_probs + totals.unsqueeze(2)).flatten(1).topk(count)
        return scores, places // vocabulary, places % vocabulary

    maxima = log_probs[:, :, : blocks * _BLOCK].unflatten(2, (blocks, _BLOCK)).amax(dim=3)
    if rest:
        maxima = torch.cat([maxima, log_probs[:, :, -rest:].amax(dim=2, keepdim=True)], dim=2)
    chosen = (maxima + totals.unsqueeze(2)).flatten(1).topk(count).indices
    beams = chosen // maxima.size(2)
    words = (chosen % maxima.size(2) * _BLOCK).unsqueeze(2) + torch.arange(_BLOCK, device=chosen.device)

    places = beams.unsqueeze(2) * vocabulary + words.clamp(max=vocabulary - 1)
    scores = log_probs.flatten(1).gather(1, places.flatten(1)).view_as(words)
    scores = (scores + totals.gather(1, beams).unsqueeze(2)).masked_fill_(words >= vocabulary, -math.inf)
    scores, best = scores.flatten(1).topk(count)
    places = places.flatten(1).gather(1, best)
    return scores, places // vocabulary, places % vocabulary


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
