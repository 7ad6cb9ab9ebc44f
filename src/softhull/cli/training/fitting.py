"""Fitting a chosen pipeline to some of a table's rows."""

from typing import NamedTuple

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from softhull._arrays import Indices
from softhull.automatic.encoder import LearnedEncoder
from softhull.automatic.growth import decide_by_probability, grown, parameters_of
from softhull.automatic.rows import Rows
from softhull.automatic.wishes import Clock
from softhull.cli.training.dataset import Dataset
from softhull.cli.training.recipe import Recipe
from softhull.cli.training.splits import Split
from softhull.encoding.columns import Encoder


class Fitter(NamedTuple):
    data: Dataset
    recipe: Recipe
    split: Split

    def rows(self, some: Indices) -> Rows:
        data = self.data
        together = self.split.together
        units = None if together is None else together[some]
        return Rows(
            data.features, data.X[some], data.y[some], data.task == "classification", None, units
        )

    def fitted(
        self, pipeline: Pipeline, some: Indices, clock: Clock, encoder: Encoder | None = None
    ) -> Pipeline:
        """A copy, of as many of these rows as the time allows. `encoder` is one fitted on them."""
        rows = self.rows(some)
        if encoder is None:
            encoder = clone(pipeline[0])
            if isinstance(encoder, LearnedEncoder):
                encoder.max_time = clock.share(0.3)
            encoder.fit(rows.X, rows.y, units=rows.units)
        automatic = self.recipe.is_automatic(self.data)
        svm = grown(pipeline[1], rows, encoder.transform, clock, self.recipe.seed, automatic).model
        if automatic and getattr(parameters_of(svm), "probability", False):
            decide_by_probability(svm)
        return Pipeline([("encode", encoder), ("svm", svm)])

    def for_scoring(self, pipeline: Pipeline) -> Pipeline:
        """An unfitted copy, without the cost of probabilities unless its predictions go by them."""
        return clone(pipeline) if self.recipe.is_automatic(self.data) else plain(pipeline)


def plain(pipeline: Pipeline) -> Pipeline:
    """An unfitted copy, without the cost of probabilities."""
    copy = clone(pipeline)
    svm = parameters_of(copy[1])
    if hasattr(svm, "probability"):
        svm.probability = False
    return copy
