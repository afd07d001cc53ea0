"""Model inputs, cut from the tokenised passages one batch at a time.

choice   [CLS] idiom [SEP] left [unused1] right [SEP]        a row a candidate
cloze    [CLS] left [MASK] [MASK] [MASK] [MASK] right [SEP]  a row a blank
idiom    [CLS] ， idiom 。 [SEP]                              for cloze, a row an idiom
"""

from dataclasses import dataclass

import numpy as np

from chid.data.ragged import Array, Ragged
from chid.errors import ChidError, brief
from chid.features.features import Features
from chid.features.tokenizer import MASKS_PER_BLANK, Tokenizer

Inputs = dict[str, Array]


@dataclass(frozen=True)
class Windows:
    features: Features
    tokenizer: Tokenizer
    max_length: int

    def check_idioms_fit(self) -> None:
        lengths = self.features.idiom_tokens.lengths
        if lengths.max() + 4 > self.max_length:
            idiom = brief(self.features.blanks.idioms[lengths.argmax()])
            raise ChidError(
                f"the candidate {idiom} has {lengths.max()} tokens, too many for rows of "
                f"{self.max_length}; train with a larger --max-length"
            )

    def cloze_lengths(self, blanks: Array) -> Array:
        return self._lengths(blanks, 2 + MASKS_PER_BLANK)

    def choice_lengths(self, blanks: Array, idioms: Array) -> Array:
        return self._lengths(blanks, 4 + self.features.idiom_tokens.lengths[idioms])

    def cloze(self, blanks: Array) -> Inputs:
        ids, blank_at = self._cut(blanks, np.ones(len(blanks), int), MASKS_PER_BLANK)
        return {"input_ids": ids, "positions": blank_at[:, None] + np.arange(MASKS_PER_BLANK)}

    def choice(self, blanks: Array, idioms: Array) -> Inputs:
        """A row for each pair of a blank and an idiom."""
        tokens = self.features.idiom_tokens.take(idioms)
        ids, blank_at = self._cut(blanks, tokens.lengths + 2, 1)
        _write(ids, 1, tokens)
        rows = np.arange(len(ids))
        ids[rows, tokens.lengths + 1] = self.tokenizer.sep
        ids[rows, blank_at] = self.tokenizer.marker
        return {"input_ids": ids}

    def _lengths(self, blanks: Array, fixed: Array | int) -> Array:
        start, _, end = self.features.spans[blanks].T
        return np.asarray(np.minimum(end - start - MASKS_PER_BLANK + fixed, self.max_length))

    def _cut(self, blanks: Array, before: Array, width: int) -> tuple[Array, Array]:
        """Rows with `before` places kept free, then a window centred on `width` masks."""
        start, blank, end = self.features.spans[blanks].T
        room = self.max_length - before - width - 1
        after_blank = end - blank - MASKS_PER_BLANK
        # A short side gives its share to the other.
        left = np.minimum(blank - start, np.maximum(room // 2, room - after_blank))
        blank_at = before + left
        last = blank_at + width + np.minimum(after_blank, room - left)

        columns = np.arange(last.max() + 1)
        source = (blank - blank_at)[:, None] + columns
        source += (columns >= (blank_at + width)[:, None]) * (MASKS_PER_BLANK - width)
        ids = self.features.tokens.take(source, mode="clip").astype(np.int64)
        ids[columns > last[:, None]] = self.tokenizer.pad
        ids[:, 0] = self.tokenizer.cls
        ids[np.arange(len(ids)), last] = self.tokenizer.sep
        return ids, blank_at


def _write(ids: Array, column: int, tokens: Ragged) -> None:
    width = int(tokens.lengths.max())
    ids[:, column : column + width][np.arange(width) < tokens.lengths[:, None]] = tokens.values


def _slots(idioms: Ragged) -> Array:
    """Which of an idiom's tokens stands for each mask: spread evenly, whatever its length."""
    places = (idioms.lengths[:, None] - 1) * np.linspace(0, 1, MASKS_PER_BLANK)
    return np.asarray(places.round().astype(np.int64))


def slot_tokens(idioms: Ragged) -> Array:
    """[idioms, 4]: the tokens that the four masks are asked for."""
    return np.asarray(idioms.values[idioms.starts[:, None] + _slots(idioms)], np.int64)


def idiom_rows(idioms: Ragged, tokenizer: Tokenizer) -> Inputs:
    """Each idiom as a clause of its own, which a model reads better than the bare idiom."""
    comma, stop = tokenizer.encode_idioms(["，", "。"]).values
    ids = np.full((len(idioms), idioms.lengths.max() + 4), tokenizer.pad, np.int64)
    ids[:, :2] = tokenizer.cls, comma
    _write(ids, 2, idioms)
    rows = np.arange(len(ids))
    ids[rows, idioms.lengths + 2] = stop
    ids[rows, idioms.lengths + 3] = tokenizer.sep
    return {"input_ids": ids, "positions": 2 + _slots(idioms)}
