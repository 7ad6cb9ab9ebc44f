"""Residuals, the choice of working sets and shrinking, on a PyTorch device."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from softhull._arrays import Floats, Indices
from softhull.engine.devices.tiles import DevicePoints
from softhull.engine.kernels.matrix import gram_width
from softhull.engine.kernels.resident import Survey, Variables

_BARRED = -1e300  # the score of a variable that cannot move that way, above that of one taken


class TorchResiduals:
    """See `Residuals`. Every size is known to the host beforehand, so no step waits for it."""

    def __init__(
        self,
        points: DevicePoints,
        product: Callable[[Tensor, Tensor, Tensor], Tensor],
        given: Variables,
    ) -> None:
        self._points = points
        self._place = points.place
        self._product = product
        self._split = given.split
        with self._place.working():
            self._rows = self._place.send(given.rows)
            self._beta, self._lower, self._upper, self._residual = self._place.send(
                np.array(given[1:5])
            )
            # Ties go by this order, so sorted data does not give a one-sided first set.
            self._active = self._place.send(np.random.default_rng(0).permutation(len(given.rows)))
            self._outlasted = torch.zeros_like(self._rows)
            self._kept = self._rows[:0]
            self._gain = self._beta.new_zeros(())

    def survey(self, size: int, scattered: int, turn: int) -> Survey:
        with self._place.working():
            active = self._active
            beta = self._beta[active]
            residual = self._residual[active]
            rises = beta < self._upper[active]
            falls = beta > self._lower[active]
            groups = [active < self._split, active >= self._split][
                : 1 + (self._split < len(self._rows))
            ]
            taken = torch.zeros_like(self._rows, dtype=torch.bool).index_fill_(0, self._kept, True)[
                active
            ]
            chosen = [self._kept]
            live = torch.zeros_like(taken)
            violations = []

            def take(score: Tensor, count: int) -> None:
                best = score.masked_fill(taken, -math.inf).topk(count, sorted=False).indices
                taken.index_fill_(0, best, True)
                chosen.append(active[best])

            if scattered:
                evenly = torch.zeros_like(residual)
                stride = -(-len(active) // scattered)
                evenly[turn % stride :: stride].fill_(1)
                take(evenly, scattered)
            lists = 2 * len(groups)
            for group in groups:
                up, down = (
                    torch.where(group & can, way * residual, _BARRED)
                    for can, way in ((rises, 1), (falls, -1))
                )
                top = up.max()
                bottom = -down.max()
                violations.append(top - bottom)
                live |= (up >= bottom) | (down >= -top)
                for score in up, down:
                    take(score, (size - sum(map(len, chosen))) // lists)
                    lists -= 1
            self._live = live | taken
            working = torch.cat(chosen).sort().values
            counts = (rises & falls).sum(), self._live.sum(), (self._beta != 0).sum()
            figures = [torch.stack(violations).max(), *(n.double() for n in counts), self._gain]
            rest = torch.cat([working.double(), self._residual[working], torch.stack(figures)])
            gram = self._points.gram(self._rows[working], gram_width(size))
            both = torch.cat([gram.view(-1), rest.view(gram.dtype)]).cpu().numpy()
        numbers = both[gram.numel() :].view(np.float64)
        violation, free, self._count, support, gain = numbers[2 * size :].tolist()
        own = (
            numbers[:size].astype(np.int64),
            numbers[size : 2 * size],
            both[: gram.numel()].reshape(size, -1),
        )
        return Survey(*own, violation, int(free), int(self._count), int(support), gain)

    def shrink(self) -> None:
        with self._place.working():
            first = (~self._live).to(torch.uint8).sort(stable=True).indices[: int(self._count)]
            self._active = self._active[first]
            self._outlasted[self._active] += 1

    def update(self, moved: Indices, beta: Floats, kept: Indices) -> None:
        with self._place.working():
            sent = self._place.send(np.concatenate([moved, beta, kept]))  # as float64
            some, values, kept_there = sent.split([len(moved), len(moved), len(kept)])
            some = some.long()
            self._kept = kept_there.long()
            change = values - self._beta[some]
            before = self._residual[some]
            self._beta[some] = values
            self._residual[self._active] -= self._product(
                self._rows[self._active], self._rows[some], change
            )
            self._gain = change @ (before + self._residual[some]) / 2

    def finish(self) -> tuple[Floats, Indices]:
        with self._place.working():
            return self._residual.cpu().numpy(), self._outlasted.cpu().numpy()
