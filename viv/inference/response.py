"""The model behind a table's dose-response curve and predictions."""

from dataclasses import replace
from typing import Any

from viv.backbones import Backbone, Linear2SLS
from viv.data.sample import Array
from viv.storage import Storable


class Response(Storable):
    """A copy of a backbone, fitted, plus linear 2SLS on its residuals if `correct`.

    With few rows or a weak instrument a flexible backbone shrinks the effect, and its curve
    would contradict the estimate. The correction makes it meet the linear IV condition
    exactly, and is near zero where the backbone is already right.
    """

    def __init__(self, backbone: Backbone, y: Any, t: Any, z: Any, x: Any, correct: bool) -> None:
        self.backbone = replace(backbone).fit(y, t, z=z, x=x)
        self.correction = None
        if correct:
            self.correction = Linear2SLS().fit(y - self.backbone.predict(t, x=x), t, z=z, x=x)

    def predict(self, t: Any, *, x: Any) -> Array:
        correction = self.correction.predict(t, x=x) if self.correction else 0.0
        return self.backbone.predict(t, x=x) + correction
