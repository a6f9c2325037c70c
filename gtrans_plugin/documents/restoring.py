"""Puts a segment's codes into its translation: those that the model lost or tangled, and the ends of lines."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from ..text.words import is_unspaced
from .segment import Code, Piece, Segment

WORD_SIZE = 5  # the letters that a code counts as, if it is a word
PAUSE_BONUS = 12  # letters by which a line's end moves to follow a comma or a full stop, as it did in the source
PAUSES = tuple(".,;:!?…\u3002\u3001\uff0c\uff01\uff1f")


def restore(segment: Segment, translation: str) -> tuple[list[Piece], bool]:
    """The translation's pieces, and whether the place of some markup is only a guess."""
    atoms = segment.atoms(translation)
    hollow = set(_hollow_pairs(segment, atoms))
    atoms = [atom for atom in atoms if atom not in hollow]
    missing = segment.symbols.keys() - set(atoms)
    if missing:
        atoms = _with_codes(segment, atoms, missing)
    is_tangled = _parents(segment, atoms) != _parents(segment, segment.pieces)
    if is_tangled:
        in_order = (piece for piece in segment.pieces if piece in segment.partners)
        atoms = [next(in_order) if atom in segment.partners else atom for atom in atoms]
    if (missing or is_tangled) and any(_hollow_pairs(segment, atoms)):  # so the model's places are of no use
        atoms = _with_codes(segment, [atom for atom in atoms if isinstance(atom, str)], set(segment.symbols))
    atoms = _with_spaces_outside(segment, atoms)
    has_own_lines = segment.keeps_lines and translation.count("\n") > segment.text.count("\n")
    return segment.framed(atoms if has_own_lines else _wrapped(segment, atoms)), bool(missing) or is_tangled


def _size(piece: Piece) -> int:
    return len(piece) if isinstance(piece, str) else {"word": WORD_SIZE, "wrap": 1}.get(piece.kind, 0)


def _is_space(piece: Piece) -> bool:
    return isinstance(piece, str) and piece.startswith(" ") and piece.isspace()


def _places(pieces: Sequence[Piece], size: int) -> Iterator[tuple[int, Code, float]]:
    """Each code with its index, and the place that it would have in a text of `size` letters."""
    starts = list(accumulate(map(_size, pieces), initial=0))
    for index, piece in enumerate(pieces):
        if isinstance(piece, Code):
            yield index, piece, starts[index] * size / max(starts[-1], 1)


def _hollow_pairs(segment: Segment, atoms: Sequence[Piece]) -> Iterator[Piece]:
    """A link around no words cannot be clicked, so it counts as lost."""
    contents = 0
    opened: dict[Piece, int] = {}
    for atom in atoms:
        if atom not in segment.partners:
            contents += _size(atom) > 0 and not _is_space(atom)
        elif opened.get(segment.partners[atom]) == contents:
            yield from (atom, segment.partners[atom])
        else:
            opened[atom] = contents


def _parents(segment: Segment, pieces: Sequence[Piece]) -> dict[Piece, Piece | None] | None:
    """The pair around each pair, or None if they do not nest."""
    parents: dict[Piece, Piece | None] = {}
    opened: list[Piece | None] = [None]
    for piece in pieces:
        if isinstance(piece, Code) and piece in segment.partners:
            if piece.kind == "open":
                parents[piece] = opened[-1]
                opened.append(piece)
            elif opened.pop() is not segment.partners[piece]:
                return None
    return parents


def _with_codes(segment: Segment, atoms: Sequence[Piece], missing: set[Code]) -> list[Piece]:
    """Each goes as far into the translation as it was into the source. They keep their order."""
    starts = list(accumulate(map(_size, atoms), initial=0))
    words = [index for index, atom in enumerate(atoms) if _size(atom) and not _is_space(atom)]
    middles = [(starts[index] + starts[index + 1]) / 2 for index in words]
    added: defaultdict[int, list[Piece]] = defaultdict(list)
    passed, is_open = 0, False  # the words before the last code, and whether a pair still waits for its first
    for _, code, place in _places(segment.pieces, starts[-1]):
        if code not in missing:
            continue
        wanted = min(bisect_left(middles, place), len(words) - (code.kind == "open"))
        wanted = min(max(wanted, passed + (is_open and code.kind == "close")), len(words))
        before_next = words[wanted] if wanted < len(words) else len(atoms)
        if code.kind == "close" and wanted > passed:
            added[words[wanted - 1] + 1].append(code)
        elif code.kind == "word":
            added[before_next] += [code, " "] if wanted < len(words) else [" ", code]
        else:
            added[before_next].append(code)
        passed, is_open = wanted, code.kind == "open" or (is_open and wanted == passed and code.kind == "mark")
    return [piece for index in range(len(atoms) + 1) for piece in (*added.get(index, ()), *atoms[index : index + 1])]


def _with_spaces_outside(segment: Segment, atoms: Sequence[Piece]) -> list[Piece]:
    """`a<b> b </b> c` becomes `a <b>b</b> c`."""
    for kind in ("open", "close"):
        result: list[Piece] = []
        held: list[Piece] = []
        for atom in atoms:
            if isinstance(atom, Code) and atom.kind == kind and atom in segment.partners:
                held.append(atom)
            elif held and _is_space(atom):
                result += [] if not result or _is_space(result[-1]) else [atom]
            else:
                result += [*held, atom]
                held = []
        atoms = [*result, *held][::-1]
    return list(atoms)


def _wrapped(segment: Segment, atoms: Sequence[Piece]) -> list[Piece]:
    """Ends the lines at spaces, so that each has the share of the text that it had. Too few words drop a `wrap`."""
    if not segment.wraps:
        return list(atoms)
    starts = list(accumulate(map(_size, atoms), initial=0))
    wraps = [found for found in _places(segment.pieces, starts[-1]) if found[1] in segment.wraps]
    free = [index for index in range(1, len(atoms)) if _may_wrap(atoms[index - 1], atoms[index])]
    places = [starts[index] for index in free]
    chosen: dict[int, Code] = {}
    low = 0
    for number, (origin, code, place) in enumerate(wraps[: len(free)]):
        high = len(free) - min(len(wraps), len(free)) + number
        near = min(max(bisect_left(places, place), low), high)
        bonus = PAUSE_BONUS if _follows_pause(segment.pieces, origin) else 0
        costs = {
            at: abs(places[at] - place) - bonus * _follows_pause(atoms, free[at])
            for at in range(max(near - PAUSE_BONUS, low), min(near + PAUSE_BONUS, high) + 1)
        }
        best = min(costs, key=costs.__getitem__)
        chosen[free[best]], low = code, best + 1
    result: list[Piece] = []
    for index, atom in enumerate(atoms):
        result += [atom] if index not in chosen else [chosen[index]] if _is_space(atom) else [chosen[index], atom]
    return [*result, *(code for _, code, _ in wraps[len(free) :] if code.kind == "break")]


def _may_wrap(before: Piece, atom: Piece) -> bool:
    if _is_space(before) or (isinstance(before, str) and before.endswith("\n")):
        return False
    return _is_space(atom) or all(isinstance(one, str) and is_unspaced(one[0]) for one in (before, atom))


def _follows_pause(pieces: Sequence[Piece], index: int) -> bool:
    return any(isinstance(piece, str) and piece.endswith(PAUSES) for piece in pieces[max(index - 1, 0) : index])
