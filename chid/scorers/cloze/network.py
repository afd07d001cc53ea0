"""The cloze score: characters plus meaning.

Characters: the masked-LM head's logits at the four masks, less their prior. Meaning: the cosine
between the masks' states and those of the idiom read by itself, both centred. Training adds a
vector to the idiom's, which starts from its uses and definition.
"""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from chid.backbones.runtime import Tensor, paddle, to_tensors
from chid.backbones.weights import WORD_EMBEDDINGS, Weights
from chid.data.ragged import Array
from chid.features.tokenizer import MASKS_PER_BLANK
from chid.features.windows import Inputs, Windows
from chid.scorers.cloze.parts import fit_factors, score_parts
from chid.scorers.cloze.rows import blank_rows, idiom_rows
from chid.scorers.cloze.uses import Shifts
from chid.scorers.cloze.vectors import Vectors
from chid.scorers.network import LEARNED, Network

F = paddle.nn.functional

# Of the characters, the meaning and the prior, in a new model; a saved one has its own. Chosen on
# training data, so that an untrained model is calibrated at temperature 1.
PART_WEIGHTS = (0.17, 13.0, 0.8)
_BESIDE_VECTORS = (0.6, 0.6, 1.0)  # their share in a model whose added vectors say much the same
_INVENTORY_SHARPNESS = 2.5  # the characters are only part of a calibrated score
_MAP_PENALTY = 10.0  # times that of the vectors, since it acts on vectors of about 3 in length
_PRIOR_ROWS = 128
_FIXED = "known_vectors"  # as stored: the part of a vector that its uses and definition give
_DECODER = "cls.predictions.decoder.weight"


class Cloze(Network):
    OUTPUTS = ("scores", "vectors")
    UNUSED = ("pooler",)
    UNSTORED: ClassVar[Mapping[str, Any]] = {
        "part_weights": np.array([0.17, 13.0, 0.8]),
        "vector_weights": np.ones(4),
    }

    def __init__(self, model: Any, pad: int) -> None:
        super().__init__(model, pad)
        self.has_vectors, size = False, model.config.hidden_size
        zeros = paddle.nn.initializer.Constant(0)
        self.meaning_map = self.create_parameter([size, size], default_initializer=zeros)
        self.register_buffer("part_weights", paddle.to_tensor(PART_WEIGHTS, "float32"))
        self.register_buffer("vector_weights", paddle.ones([4]))  # of `Vectors.parts`
        # Means over ordinary blanks and idioms. The head is linear, so one mean gives every prior.
        self.register_buffer("mean_prediction", paddle.zeros([MASKS_PER_BLANK, size]))
        self.register_buffer("mean_blank", paddle.zeros([size]))
        self.register_buffer("mean_idiom", paddle.zeros([size]))

    def forward(
        self, input_ids: Tensor, positions: Tensor, idiom_ids: Tensor, idiom_vectors: Tensor
    ) -> list[Tensor]:
        """Scores, for rows that hold a blank; and vectors, for rows that hold an idiom."""
        predictions, states = self.read(input_ids, positions)
        return [
            self.score(predictions, states, idiom_ids, idiom_vectors),
            self.own_vectors(states),
        ]

    def learn(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The offered idioms are read afresh, so both sides of the meaning learn. The loss over
        the whole inventory leaves that reading out, since it would cost too much."""
        predictions, states = self.read(batch["input_ids"], batch["positions"])
        _, idioms = self.read(batch["idiom_input_ids"], batch["idiom_positions"])
        scores = self.score(predictions, states, batch["idiom_ids"], self.own_vectors(idioms))
        with paddle.amp.auto_cast(enable=False):
            inventory = _INVENTORY_SHARPNESS * self.characters(
                predictions, batch["inventory_ids"], self.part_weights[2]
            )
            if self.has_vectors:
                added = self._added(states, batch, inventory.shape[1])
                scores = scores + added.index_select(batch["idioms"], 1)
                # With frequency given, the loss teaches no vector that its idiom is rare.
                inventory = inventory + added + batch["log_counts"]
            loss = F.cross_entropy(inventory, batch["true_idioms"], reduction="sum")
            if "penalty" in batch:  # only its gradient, so that the logged loss stays a log-loss
                size = self._size()
                loss = loss + batch["penalty"] * (size - size.detach())
            return scores, loss

    def _size(self) -> Tensor:
        """Of the weights that start at zero. Unchecked, a long run memorises its blanks in them."""
        size = _MAP_PENALTY * self.meaning_map.square().sum()
        return size + getattr(self, LEARNED).square().sum() if self.has_vectors else size

    def _added(self, states: Tensor, batch: dict[str, Tensor], count: int) -> Tensor:
        """[R, I]: what the added vectors score. Each row meets them with its group taken out."""
        wanted = self.wanted(states)
        added = paddle.matmul(wanted, self._added_vectors()[:count], transpose_y=True)
        shifts = paddle.matmul(wanted, batch["cell_shifts"], transpose_y=True)
        idioms = F.one_hot(batch["cell_idioms"], count)
        return added + paddle.matmul(shifts * batch["is_own_cell"], idioms)

    def read(self, input_ids: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The head's input at each mask, [R, K, H], and the row's state, [R, H]."""
        before_last, last = self.encoder(input_ids, positions)
        head = self.model.cls.predictions
        with paddle.amp.auto_cast(enable=False):
            predictions = head.layer_norm(head.activation(head.transform(last)))
            return predictions, (before_last + last).mean(1) / 2

    def own_vectors(self, states: Tensor) -> Tensor:
        return _unit(states - self.mean_idiom)

    def score(
        self, predictions: Tensor, states: Tensor, idiom_ids: Tensor, idiom_vectors: Tensor
    ) -> Tensor:
        """[R, I]: the logit of every idiom in every row."""
        with paddle.amp.auto_cast(enable=False):  # small differences of large sums
            meaning = paddle.matmul(self.wanted(states), idiom_vectors, transpose_y=True)
            return self.characters(predictions, idiom_ids, self.part_weights[2]) + meaning

    def wanted(self, states: Tensor) -> Tensor:
        wanted = _unit(states - self.mean_blank)
        return self.part_weights[1] * (wanted + paddle.matmul(wanted, self.meaning_map))

    def characters(self, predictions: Tensor, idiom_ids: Tensor, prior: Tensor) -> Tensor:
        """[R, I]. The softmax's denominator is the same for all idioms, so it is left out."""
        decoder = self.model.cls.predictions.decoder
        predictions = predictions - prior * self.mean_prediction
        spelling = F.embedding(idiom_ids, decoder.weight).flatten(1)  # [I, K * H]
        biases = F.embedding(idiom_ids, decoder.bias.unsqueeze(1)).sum([1, 2])
        logits = paddle.matmul(predictions.flatten(1), spelling, transpose_y=True)
        return self.part_weights[0] * (logits + (1 - prior) * biases)

    def start(self, windows: Windows) -> None:
        """Fits the prior: the means of blanks and idioms spread over the windows' data."""

        def means(batches: Iterable[Inputs]) -> list[Tensor]:
            with paddle.no_grad():
                read = [self.read(**to_tensors(inputs)) for inputs in batches]
            return [paddle.concat(parts).mean(0) for parts in zip(*read, strict=True)]

        idioms, tokenizer = windows.features.idiom_tokens, windows.tokenizer
        prediction, blank = means(blank_rows(windows, r) for r in _spread(len(windows.features)))
        _, idiom = means(idiom_rows(idioms.take(r), tokenizer) for r in _spread(len(idioms)))
        self.mean_prediction.set_value(prediction)
        self.mean_blank.set_value(blank)
        self.mean_idiom.set_value(idiom)

    def make_vectors(self, count: int, earlier: Weights, places: Array) -> None:
        shape, zeros = [count, self.model.config.hidden_size], paddle.nn.initializer.Constant(0)
        self.register_buffer(_FIXED, paddle.zeros(shape))
        self.add_parameter(LEARNED, self.create_parameter(shape, default_initializer=zeros))
        self.has_vectors = True
        if _FIXED not in earlier:
            self.part_weights.set_value(self.part_weights * paddle.to_tensor(_BESIDE_VECTORS))
        for name in {_FIXED, LEARNED} & earlier.keys():
            getattr(self, name).set_value(earlier[name][places] * (places >= 0)[:, None])

    def fit_parts(self, vectors: Vectors, count: int) -> None:
        """Weighs the parts of a new model's score, on so many training blanks."""
        features, labelled = vectors.evidence.windows.features, vectors.evidence.labelled
        blanks = np.unique(np.linspace(0, labelled - 1, count).astype(int))
        offered, answers = features.blanks.candidates.take(blanks), features.require_answers()
        factors = fit_factors(score_parts(self, vectors, blanks), offered, answers[blanks])
        characters, prior, meaning = factors[:3]
        weights = self.part_weights.numpy() * [characters, meaning, prior / characters]
        self.part_weights.set_value(weights.astype(np.float32))
        self.vector_weights.set_value((factors[3:] / meaning).astype(np.float32))

    def set_vectors(self, vectors: Vectors) -> None:
        """Replaces the fixed part of the vectors that this run renews."""
        fixed, parts = getattr(self, _FIXED), vectors.parts()
        table = sum(w * part for w, part in zip(self.vector_weights.numpy(), parts, strict=True))
        fixed.set_value(np.where(vectors.evidence.renewed[:, None], table, fixed.numpy()))

    def shifts(self, vectors: Vectors) -> Shifts:
        """What takes a group out of the vectors, as this model weighs them."""
        weight = self.vector_weights.numpy()[0]
        return lambda cells: weight * vectors.shifts(cells)

    def added_vectors(self) -> Array | None:
        return self._added_vectors().numpy() if self.has_vectors else None

    def _added_vectors(self) -> Tensor:
        return getattr(self, _FIXED) + getattr(self, LEARNED)

    def input_shapes(self) -> dict[str, tuple[list[int | None], str]]:
        return {
            "input_ids": ([None, None], "int64"),
            "positions": ([None, MASKS_PER_BLANK], "int64"),
            "idiom_ids": ([None, MASKS_PER_BLANK], "int64"),
            "idiom_vectors": ([None, self.model.config.hidden_size], "float32"),
        }

    def embedding_layers(self) -> list[Any]:
        return [*super().embedding_layers(), self.model.cls.predictions.decoder]

    @staticmethod
    def fit_checkpoint(weights: Weights, options: dict[str, Any]) -> None:
        if WORD_EMBEDDINGS in weights:
            decoder = weights.setdefault(_DECODER, weights[WORD_EMBEDDINGS])
            options["tie_word_embeddings"] = np.array_equal(decoder, weights[WORD_EMBEDDINGS])


def _spread(count: int) -> list[Array]:
    rows = np.unique(np.linspace(0, count - 1, _PRIOR_ROWS).astype(int))
    return np.array_split(rows, -(-len(rows) // 16))


def _unit(vectors: Tensor) -> Tensor:
    return vectors / paddle.sqrt((vectors * vectors).sum(-1, keepdim=True) + 1e-12)
