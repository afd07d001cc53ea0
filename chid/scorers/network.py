"""What every scorer's network has in common."""

from collections.abc import Mapping
from typing import Any, ClassVar

from chid.backbones.encoder import Encoder
from chid.backbones.runtime import Tensor, paddle
from chid.backbones.weights import Weights
from chid.data.ragged import Array
from chid.features.tokenizer import Tokenizer
from chid.features.windows import Windows

LEARNED = "learned_vectors"  # the parameter, if any, that trains at `vectors_rate`


class Network(paddle.nn.Layer):
    """A PaddleNLP model, and any tensors of chid's own. `forward` is what an export holds."""

    OUTPUTS: ClassVar[tuple[str, ...]]  # the names of what `forward` returns
    UNUSED: ClassVar[tuple[str, ...]] = ()  # the backbone's layers that it never runs
    # Own tensors that an older format did not store, with the values that they then had.
    UNSTORED: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, model: Any, pad: int) -> None:
        super().__init__()
        self.model = model
        self.encoder = Encoder(model.base_model, pad)

    @staticmethod
    def fit_checkpoint(weights: Weights, options: dict[str, Any]) -> None:
        """Completes a checkpoint's weights and configuration, where that changes no score."""

    @staticmethod
    def new_head(size: int, seed: int) -> Weights:
        """What training may start afresh, if the checkpoint lacks it."""
        return {}

    @staticmethod
    def follow(weights: Weights, pretrained: Weights, tokenizer: Tokenizer) -> None:
        """Adapts the weights of the stage before, which were trained from `pretrained`."""

    def start(self, windows: Windows) -> None:
        """Sets its own tensors on a backbone that chid has not trained. It reads no answers."""

    def make_vectors(self, count: int, earlier: Weights, places: Array) -> None:
        """For a scorer that studies: gives each of so many idioms a vector that trains.

        It starts as an `earlier` model's, in which `places` are the idioms' rows, or -1.
        """
        raise NotImplementedError

    def added_vectors(self) -> Array | None:
        """A saved model has them added to its idioms' own, so only a training one has any."""
        return None

    def input_shapes(self) -> dict[str, tuple[list[int | None], str]]:
        """The shape and type of each argument of `forward`."""
        raise NotImplementedError

    def embedding_layers(self) -> list[Any]:
        return [self.model.base_model.embeddings]

    def learn(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The scores that `forward` would give, and the sum of any loss of its own."""
        raise NotImplementedError
