"""A published vocabulary in fairseq's order, which starts with four special symbols, and the way back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairseq.data import Dictionary

from ..text.symbols import PAD, SPECIAL
from .published import Published

START = SPECIAL[0]
UNUSED = "<unused_{}>"


def spelled(token: str) -> str:
    """Gives a token as a dictionary's file can hold it. No tidy text has white space within a piece."""
    return f"<hex_{token.encode().hex()}>" if token.split() != [token] else token


def is_unused(symbol: str) -> bool:
    """Tells whether the symbol only names a row that the published tokeniser has no token for."""
    return symbol.startswith(UNUSED[:-3])


@dataclass
class Vocabulary:
    """Our id `i` has the symbol `symbols[i]`, and the published row `rows[i]`.

    Most families have no `<s>`, and start from their padding, which fairseq would hide. So that row becomes `<s>`, and
    a spare one the padding. Where none is spare, `<s>` is a further row, which the output's bias must bar.
    """

    symbols: list[str]
    rows: list[int]
    start: str  # the symbol that the decoder reads first

    @classmethod
    def of(cls, published: Published, size: int, pieces: set[str]) -> "Vocabulary":
        """`size` is the number of rows, and `pieces` are all that a text can be cut into."""
        tokenizer, start = published.tokenizer, published.config.decoder_start_token_id
        tokens = tokenizer.convert_ids_to_tokens(list(range(size)))
        pad, end, unknown = tokenizer.pad_token_id, tokenizer.eos_token_id, tokenizer.unk_token_id
        start = end if start is None else start
        is_spare = size - 1 not in (pad, end, unknown) and tokens[-1] not in pieces - set(SPECIAL)
        if tokenizer.bos_token_id not in (None, pad, end, unknown) and start != pad:
            special = [tokenizer.bos_token_id, pad, end, unknown]
        else:
            special = [pad, size - 1, end, unknown] if start == pad and is_spare else [start, pad, end, unknown]
        rows, symbols = [*special, *(row for row in range(size) if row not in special)], dict.fromkeys(SPECIAL)
        for row in rows[len(SPECIAL) :]:
            symbol = tokens[row] and spelled(tokens[row])
            symbols[symbol if symbol and symbol not in symbols else UNUSED.format(row)] = None
        return cls(list(symbols), rows, START if start == pad else list(symbols)[rows.index(start, PAD)])

    @property
    def has_added_row(self) -> bool:
        return self.rows[0] in self.rows[1 : len(SPECIAL)]

    def dictionary(self, counts: Mapping[str, int]) -> Dictionary:
        dictionary = Dictionary()
        for symbol in self.symbols[len(SPECIAL) :]:
            dictionary.add_symbol(symbol, counts.get(symbol, 0))
        return dictionary


def published_rows(
    tokens: Sequence[str | None], pad: int, dictionary: Dictionary, start: str, barred: bool
) -> list[int]:
    """Undoes `Vocabulary`: gives our id for each of a tokeniser's `tokens`, and then those that it has no name for.

    `pad` is its padding's id, and `barred` says that our `<s>` is a further row.
    """
    rows = [dictionary.indices.get(spelled(token or ""), PAD) for token in tokens]
    rows[pad] = dictionary.bos() if start == START else PAD
    named = {*rows, *((dictionary.bos(), PAD) if barred else ())}
    return rows + sorted((row for row in range(len(dictionary)) if row not in named), key=lambda row: row == PAD)
