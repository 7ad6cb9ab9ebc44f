"""Running a fit's problems on the threads, with their joint progress."""

from collections.abc import Callable
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from softhull import _threads
from softhull._arrays import Result
from softhull.engine.solvers.dual.problem import Settings

Fitted = TypeVar("Fitted")
MANY = 5  # More problems than this keep the threads busy side by side.


class Fit(NamedTuple, Generic[Fitted]):
    model: Fitted
    warnings: list[str]
    work: float  # of the hardest problem
    seconds: float  # on its own problems, summed over the threads


def each_problem(
    job: Callable[[int, Settings], Result], count: int, together: bool, settings: Settings
) -> list[Result]:
    """Run the job for each index, side by side if `together`."""
    settings = replace(settings, one_of_many=True) if count > MANY else settings
    report = settings.progress
    shares = [0.0] * count
    total = 0.0

    def run(index: int) -> Result:
        if report is None:
            return job(index, settings)

        def advance(share: float) -> None:
            nonlocal total
            total += max(share - shares[index], 0)
            shares[index] = max(share, shares[index])
            report(total / count)

        result = job(index, replace(settings, progress=advance))
        advance(1.0)
        return result

    return _threads.side_by_side(run, range(count)) if together else [run(i) for i in range(count)]


def part_of(settings: Settings, begin: float, end: float) -> Settings:
    """The settings for the work between these shares of the progress."""
    if (report := settings.progress) is None:
        return settings
    return replace(settings, progress=lambda share: report(begin + share * (end - begin)))


def share_of(settings: Settings, done: int, count: int) -> Settings:
    """The settings for one of `count` equal steps of the progress."""
    return part_of(settings, done / count, (done + 1) / count)
