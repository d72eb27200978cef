"""The base of the backbones whose structural function is one network."""

from dataclasses import dataclass
from typing import Any

from viv.backbones.base import Backbone
from viv.data.sample import Array, Sample
from viv.learning.networks import MLP
from viv.learning.training import Neural


@dataclass(kw_only=True, eq=False)
class NetworkBackbone(Neural, Backbone):
    stored = "network_"

    def _new_response(self, sample: Sample, **options: Any) -> MLP:
        """Create the network for g(T, X) and keep it for prediction."""
        self.network_ = self._network(1 + sample.x.shape[1], 1, None, **options)
        return self.network_

    def _exogenous(self, sample: Sample, outputs: int = 1, **options: Any) -> MLP:
        """A network on (Z, X): a first stage or a critic."""
        return self._network(sample.z.shape[1] + sample.x.shape[1], outputs, **options)

    def _predict(self, tx: Array) -> Array:
        return self.network_.predict(tx)[:, 0]
