"""What a model makes of given text: its probability, and its vectors."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain

import numpy as np
import torch
import torch.nn.functional as F
from fairseq.data import data_utils
from torch import Tensor

from ..device import torch_device
from ..errors import InputError
from ..loading.kinds import Kind
from ..loading.models import load_model, locate
from ..nn.alterations import is_known
from ..store.folder import PathLike
from ..text.codec import Codec
from ..text.lines import require_text, require_texts, tidy
from ..text.words import as_source
from .batches import BATCH_TOKENS, batches_by_length

# An unknown token stands for every text that the vocabulary lacks. Its probability is shared out among those texts
# by spelling one byte at a time, where each of the 256 bytes and the end are equally likely.
LOG_PROB_OF_A_BYTE = -math.log(257)


class TooLongError(InputError):
    """The text at `index` of a call is beyond the model's limit."""

    def __init__(self, index: int, length: int, limit: int) -> None:
        super().__init__(f"{length:,} tokens are more than the model's limit of {limit:,}")
        self.index = index


class Scorer:
    """Scores with a translation model or a language model: a model folder, or a data folder and a checkpoint.

    >>> Scorer("model").log_probs(["a dog"], sources=["ein Hund"])
    """

    def __init__(
        self,
        data: PathLike,
        path: PathLike | None = None,
        *,
        cpu: bool = False,
        source_lang: str | None = None,
        target_lang: str | None = None,
        bpe_codes: PathLike | None = None,
    ) -> None:
        data, (path, *others), _ = locate(data, path)
        if others:
            raise InputError("a Scorer takes one checkpoint, not an ensemble")
        loaded = load_model(data, [path], languages=(source_lang, target_lang))
        loaded.require(Kind.TRANSLATOR, Kind.LANGUAGE_MODEL, otherwise="it cannot score text")
        self.device = torch_device(cpu)
        self.loaded, self.model = loaded, loaded.to(self.device).model
        self.source, self.target = loaded.codecs(bpe_codes)
        self.reads_source = loaded.kind is Kind.TRANSLATOR
        self._frame = loaded.frame()

    @torch.inference_mode()
    def log_probs(self, targets: Sequence[str], sources: Sequence[str] | None = None) -> list[float]:
        """The natural log of each target's probability, with its end. A language model takes no sources.

        What the vocabulary cannot spell is charged by the byte. A target that is mostly in characters that the
        vocabulary has never seen gets -inf.
        """
        if self.reads_source != (sources is not None):
            raise InputError("a translation model needs the sources, and a language model takes none")
        targets = list(require_texts(targets, "targets"))
        sources = None if sources is None else list(require_texts(sources, "sources"))
        if sources is not None and len(sources) != len(targets):
            raise InputError(f"there are {len(targets)} targets but {len(sources)} sources")
        start = self._frame.target_start
        target_ids = self._target_ids(targets)
        source_ids = self._source_ids(sources) if sources else target_ids
        dictionary, results = self.target.dictionary, torch.zeros(len(targets), device=self.device)
        for rows in _batches(source_ids, target_ids):
            target = self._padded([target_ids[row] for row in rows])
            prefix = self._padded([start + target_ids[row][:-1] for row in rows])
            inputs = [prefix]
            if self.reads_source:
                source = self._padded([source_ids[row] for row in rows])
                inputs = [source, (source != dictionary.pad()).sum(dim=1), prefix]
            log_probs = self.model.get_normalized_probs(self.model(*inputs), log_probs=True)[:, len(start) - 1 :]
            chosen = log_probs.gather(2, target.unsqueeze(2)).squeeze(2)
            results[rows] = chosen.masked_fill(target == dictionary.pad(), 0).sum(dim=1)
        spellings = map(self._spelling_log_prob, targets, target_ids)
        return [total + spelling for total, spelling in zip(results.tolist(), spellings, strict=True)]

    @torch.inference_mode()
    def phrase_vectors(self, phrases: Sequence[str]) -> Tensor:
        """[phrases, width]: the GRU's summary, or the mean of another encoder's outputs."""
        if not self.reads_source:
            raise InputError("a language model has no encoder, so it gives word vectors only")
        ids = self._source_ids(_some(phrases, "phrases"))
        vectors: dict[int, Tensor] = {}
        for rows in _batches(ids, ids):
            source = self._padded([ids[row] for row in rows])
            real = source != self.source.dictionary.pad()
            output = self.model.encoder(source, real.sum(dim=1))
            columns = output if torch.is_tensor(output) else output["encoder_out"][0].transpose(0, 1)
            used = real[:, : columns.size(1), None]
            vectors |= dict(zip(rows, (columns[:, : real.size(1)] * used).sum(dim=1) / used.sum(dim=1), strict=True))
        return torch.stack([vectors[row] for row in range(len(ids))]).cpu()

    @torch.inference_mode()
    def word_vectors(self, words: Sequence[str], side: str) -> Tensor:
        """[words, width]: each word's embedding on the `source` or `target` side; the mean, if it has several.

        A word that the vocabulary cannot spell has no vector, and its row is NaN.
        """
        if side not in ("source", "target"):
            raise InputError(f"side must be 'source' or 'target', not {side!r}")
        codec, words = self.source if side == "source" else self.target, _some(words, "words")
        stack = self.model.encoder if side == "source" and self.reads_source else self.model.decoder
        table = next(module for module in stack.embed_tokens.modules() if isinstance(module, torch.nn.Embedding))
        encoded = [ids[:-1] for ids in codec.encode([tidy(word) for word in words])]
        ids = torch.tensor(list(chain.from_iterable(encoded)), dtype=torch.int64, device=self.device)
        starts = torch.tensor([0, *accumulate(map(len, encoded[:-1]))], device=self.device)
        unknown = torch.tensor([codec.dictionary.unk() in own for own in encoded])
        return F.embedding_bag(ids, table.weight, starts).cpu().masked_fill(unknown[:, None], math.nan)

    def fits(self, target: str, source: str | None = None) -> bool:
        """Whether both are within the model's limits."""
        try:
            self._target_ids([require_text(target, "target")])
            if source is not None:
                self._source_ids([require_text(source, "source")])
        except TooLongError:
            return False
        return True

    def _spelling_log_prob(self, target: str, ids: list[int]) -> float:
        """The log-probability that the unknown tokens among `ids` stand for just what `target` has there."""
        unknown = self.target.dictionary.unk()
        if unknown not in ids:
            return 0.0
        written = tidy(target).replace(" ", "")
        if 2 * sum(character not in self._known_characters for character in written) > len(written):
            return -math.inf
        spelled = self.target.decode(one for one in ids[:-1] if one != unknown).replace(" ", "")
        lost_bytes = max(len(written.encode()) - len(spelled.encode()), ids.count(unknown))
        return (lost_bytes + ids.count(unknown)) * LOG_PROB_OF_A_BYTE

    @cached_property
    def _known_characters(self) -> set[str]:
        dictionary = self.target.dictionary
        return set(self.target.decode(range(dictionary.nspecial, len(dictionary))))

    def _target_ids(self, texts: Sequence[str]) -> list[list[int]]:
        limit = self.model.decoder.max_positions() - len(self._frame.target_start) + 1
        return _encode(self.target, list(map(tidy, texts)), limit)

    def _source_ids(self, texts: Sequence[str]) -> list[list[int]]:
        start, end = self._frame.source_start, self._frame.source_end
        encoded = _encode(self.source, list(map(as_source, texts)), self.model.encoder.max_positions() - len(start))
        if is_known(type(task := self.loaded.task)):
            return [[*start, *ids[:-1], end] for ids in encoded]
        # A plugin's task may put other tokens around the text.
        dataset = task.build_dataset_for_inference(list(map(torch.tensor, encoded)), np.array(list(map(len, encoded))))
        return [dataset.collater([dataset[row]])["net_input"]["src_tokens"][0].tolist() for row in range(len(encoded))]

    def _padded(self, rows: list[list[int]]) -> Tensor:
        tensors = [torch.tensor(row, dtype=torch.int64) for row in rows]
        return data_utils.collate_tokens(tensors, self.target.dictionary.pad()).to(self.device)


def _some(texts: object, name: str) -> list[str]:
    if not (found := list(require_texts(texts, name))):
        raise InputError(f"the list of {name} is empty")
    return found


def _encode(codec: Codec, texts: list[str], limit: int) -> list[list[int]]:
    encoded = codec.encode(texts)
    for index, ids in enumerate(encoded):
        if len(ids) > limit:
            raise TooLongError(index, len(ids), limit)
    return encoded


def _batches(sources: list[list[int]], targets: list[list[int]]) -> Iterator[list[int]]:
    lengths = [max(map(len, pair)) for pair in zip(sources, targets, strict=True)]
    return batches_by_length(lengths, BATCH_TOKENS)
