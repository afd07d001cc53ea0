"""What each step does: its blanks and its learning rate. Both follow from the step's number."""

from dataclasses import dataclass, field
from math import ceil

import numpy as np

from chid.data.ragged import Array
from chid.data.records import ALONE
from chid.training.settings import Settings


@dataclass(frozen=True, eq=False)
class Schedule:
    """Steps count from 1."""

    settings: Settings
    blanks: int
    groups: Array | None = None  # if given, the blanks of a group stay together
    _orders: dict[int, Array] = field(default_factory=dict)

    @property
    def steps_per_epoch(self) -> int:
        return ceil(self.blanks / self.settings.batch_size)

    @property
    def steps(self) -> int:
        epochs, max_steps = self.settings.epochs, self.settings.max_steps
        if max_steps and not epochs:
            return max_steps
        by_epochs = (epochs or self.settings.default_epochs) * self.steps_per_epoch
        return min(by_epochs, max_steps or by_epochs)

    def batch(self, step: int) -> Array:
        epoch, nth = divmod(step - 1, self.steps_per_epoch)
        size = self.settings.batch_size
        return self._order(epoch)[nth * size : (nth + 1) * size]

    def learning_rate(self, step: int) -> float:
        """Rises, then falls towards zero; no step is wasted at exactly zero."""
        warm = max(1, round(self.settings.warmup * self.steps))
        share = min(step / warm, (self.steps + 1 - step) / (self.steps + 1 - warm))
        return self.settings.learning_rate * share

    def evaluates_at(self, step: int) -> bool:
        periods = self.steps, self.steps_per_epoch, self.settings.eval_every
        return step > 0 and any(period and step % period == 0 for period in periods)

    def _order(self, epoch: int) -> Array:
        if epoch not in self._orders:
            place = np.random.default_rng([self.settings.seed, epoch]).permutation(self.blanks)
            if self.groups is not None:
                _, first, group = np.unique(self.groups, return_index=True, return_inverse=True)
                place = np.where(self.groups == ALONE, place, place[first][group])
            self._orders.clear()
            self._orders[epoch] = np.argsort(place, kind="stable")
        return self._orders[epoch]
