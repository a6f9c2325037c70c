"""How a language's common words are usually written, which `prepare` counts and a model folder carries."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import regex

from ..errors import InputError

WORD = regex.compile(r"\p{Cased}[\p{Cased}\p{M}]*+(?:['\u2019]\p{Cased}++)?")
LEAST_SENTENCES = 5  # a rarer word could give a private text away, so it is not stored
MOST_SENTENCES = 500_000
MOST_WORDS = 100_000
LOWER_START_SHARE = 0.1  # a model that has seen so many sentences start in lower case needs no help with them


@dataclass(frozen=True)
class Casing:
    """`words` are in their commonest form within a sentence. `capitals` are also common in capitals."""

    words: list[str]
    capitals: list[str]
    starts_in_lower_case: bool

    def extended(self, newer: "Casing") -> "Casing":
        """For a model that has read this text and then the newer one, whose forms win."""
        words = {word.casefold(): word for word in (*self.words, *newer.words)}
        lower_starts = self.starts_in_lower_case or newer.starts_in_lower_case
        return Casing(sorted(words.values()), sorted({*self.capitals, *newer.capitals}), lower_starts)

    def save(self, folder: Path, language: str) -> None:
        (folder / casing_name(language)).write_text(json.dumps(vars(self), ensure_ascii=False) + "\n", "utf-8")


class CaseCounter:
    """Counts the forms of words in one language's training sentences. A repeated sentence counts once."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._inner: Counter[str] = Counter()
        self._first: Counter[str] = Counter()

    def add(self, sentences: Iterable[str]) -> None:
        self._inner.update(chain.from_iterable(self._inner_words(sentences)))  # a call for each sentence is slow

    def _inner_words(self, sentences: Iterable[str]) -> Iterator[set[str]]:
        """Counts each new sentence's first word, and yields its others."""
        for sentence in sentences:
            if len(self._seen) >= MOST_SENTENCES:
                return
            if (key := hash(sentence)) not in self._seen:
                self._seen.add(key)
                if words := WORD.findall(sentence):
                    self._first[words[0]] += 1
                    if not (sentence.isupper() or sentence.istitle()):
                        yield set(words) - {words[0]}

    def casing(self) -> Casing:
        forms: defaultdict[str, list[str]] = defaultdict(list)
        sentences: Counter[str] = Counter()
        for word, count in sorted(self._inner.items(), key=lambda item: (-item[1], item[0])):
            forms[word.casefold()].append(word)
            sentences[word.casefold()] += count
        for word, count in sorted(self._first.items()):
            forms[word.casefold()].append(word.lower())
            sentences[word.casefold()] += count
        common = [key for key, count in sentences.most_common(MOST_WORDS) if count >= LEAST_SENTENCES]
        lower_starts = sum(count for word, count in self._first.items() if word[0].islower())
        return Casing(
            sorted(forms[key][0] for key in common),
            sorted(word for word, count in self._inner.items() if word.isupper() and count >= LEAST_SENTENCES),
            lower_starts > LOWER_START_SHARE * self._first.total(),
        )


def count_casing(sentences: Iterable[str]) -> Casing:
    counter = CaseCounter()
    counter.add(sentences)
    return counter.casing()


def casing_name(language: str) -> str:
    return f"casing.{language}.json"


def read_casing(folder: Path, language: str) -> Casing | None:
    """None for a folder without one, such as data from `fairseq-preprocess`."""
    path = folder / casing_name(language)
    if not path.is_file():
        return None
    try:
        return Casing(**json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged: it is not the list of words that `gtrans prepare` wrote") from None
