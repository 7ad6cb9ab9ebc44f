"""What a pipeline does to each row before its SVM, as the exports need to know it."""

from typing import NamedTuple, TypeAlias

import numpy as np

from softhull._arrays import Floats


class Affine(NamedTuple):
    """(x - centre) / scale, clipped to the bounds if there are any."""

    centre: Floats
    scale: Floats
    bounds: tuple[float, float] | None = None

    def is_usable(self) -> bool:
        numbers = np.concatenate([self.centre, self.scale, np.asarray(self.bounds or (), float)])
        return bool(np.isfinite(numbers).all() and self.scale.all())


class UnitLength(NamedTuple):
    """x / |x|, in the norm of order 1, 2 or infinity. A row of zeros stays as it is."""

    order: float

    def is_usable(self) -> bool:
        return True


Scaling: TypeAlias = Affine | UnitLength
