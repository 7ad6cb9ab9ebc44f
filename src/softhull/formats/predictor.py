"""All that an export needs to know of a fitted object."""

from collections.abc import Sequence
from typing import NamedTuple

from softhull.encoding.steps import Step, width_after
from softhull.engine.models.model import Model


class Predictor(NamedTuple):
    """A list of steps, and the model that takes their result."""

    steps: Sequence[Step]
    model: Model
    width: int  # the columns that come in
    names: Sequence[str] | None = None  # of those columns
    break_ties: bool = False
    by_pair: bool = False  # whether its scores are those of decision_function_shape="ovo"

    @property
    def model_width(self) -> int:
        width = self.width
        for step in self.steps:
            width = width_after(step, width)
        return width
