"""The kinds of model that are worth trying on a table."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Matrix, stored_values
from softhull.automatic.encoder import LearnedEncoder, without_extremes
from softhull.automatic.rows import Rows
from softhull.automatic.wishes import Wishes
from softhull.encoding.columns import Encoder
from softhull.engine.kernels.builtin import RBF, Linear, Tanimoto
from softhull.estimators.classifiers import SVC
from softhull.estimators.common import Estimator
from softhull.estimators.linear import LinearSVC, LinearSVR
from softhull.estimators.regressors import SVR

# These are tuned.
_LEAST_TO_LEARN = 80  # rows, for a metric
_MOST_TO_LEARN = 1000  # columns after the encoding
_FEW_ROWS = 400  # With fewer, or with more numeric columns than the next, a plain model may win.
_MANY_COLUMNS = 100
_ALIKE_FROM = 20  # numeric columns, which may be one measurement at many places
_ALIKE_WITHIN = 2.0  # times the least deviation of a column
_PROBED_ROWS = 1000
_LINEAR_KERNEL_UP_TO = 1000  # rows. With more, a model that holds weights is faster.
_AGAINST_REST_UP_TO = 10  # classes, each of which then has a decision function of its own


class Candidate(NamedTuple):
    encoder: Encoder
    svm: Estimator


def candidates(rows: Rows, wishes: Wishes) -> list[Candidate]:
    """The likeliest come first, and win a tie."""
    features = rows.features
    texts = [k for k, feature in features.others.items() if feature.kind == "text"]
    width = sum(feature.width for feature in features if feature.kind != "text")
    found = []
    if len(rows) >= max(_LEAST_TO_LEARN, width) and 0 < width <= _MOST_TO_LEARN:
        for smooth in (False, True):
            spread_matters = wishes.quantile != 0.5
            encoder = LearnedEncoder(features, smooth, rows.classifies, spread_matters, wishes.seed)
            found.append(Candidate(encoder, _with_kernel(encoder.kernel.name, rows, wishes)))
    is_wide = bool(texts) or len(features.numeric) > _MANY_COLUMNS
    if found and len(rows) >= _FEW_ROWS and not is_wide:
        return found
    plain = _plain(rows, wishes, bool(texts))
    return plain + found if is_wide else found + plain


def _plain(rows: Rows, wishes: Wishes, has_text: bool) -> list[Candidate]:
    """Those that count every column alike."""
    features = rows.features
    values = stored_values(rows.X)
    one_kind = not features.others and len(features) >= _ALIKE_FROM
    mostly_zeros = np.count_nonzero(values) < 0.25 * np.prod(rows.X.shape)
    encoders = [Encoder(features, alike=True)] if one_kind else []
    if not (one_kind and ((sp.issparse(rows.X) and mostly_zeros) or _are_alike(rows.X))):
        encoders.append(Encoder(features))
    found = []
    for encoder in encoders:
        both = [_with_kernel(RBF.name, rows, wishes), _linear(rows, wishes)]
        linear_first = has_text or len(features) > len(rows)
        found += [Candidate(encoder, svm) for svm in (both[::-1] if linear_first else both)]
    are_counts = (values >= 0).all() and not (values % 1).any()
    if one_kind and mostly_zeros and are_counts:
        encoder = Encoder(features, centred=False, alike=True)
        found.insert(0, Candidate(encoder, _with_kernel(Tanimoto.name, rows, wishes)))
    return found


def _are_alike(X: Matrix) -> bool:
    """Whether the columns vary so equally that standardising each would change little."""
    if not isinstance(X, np.ndarray):
        return False
    deviations = X[:_PROBED_ROWS].std(axis=0)
    return bool(deviations.max() < _ALIKE_WITHIN * deviations.min())


def _with_kernel(kernel: str, rows: Rows, wishes: Wishes) -> Estimator:
    svm: Estimator
    if rows.classifies:
        few = 2 < len(np.unique(rows.y)) <= _AGAINST_REST_UP_TO
        svm = SVC(class_weight=wishes.class_weight, random_state=wishes.seed)
        svm.set_params(multi_class="ovr" if few else "ovo")
    else:
        # A regression's tolerance is in the units of its target.
        svm = SVR(quantile=wishes.quantile, tol=1e-3 * max(2 * deviation(rows), 1))
    svm.set_params(kernel=kernel, n_jobs=wishes.n_jobs, device=wishes.device)
    return svm


def _linear(rows: Rows, wishes: Wishes) -> Estimator:
    if len(rows) <= _LINEAR_KERNEL_UP_TO and not (rows.classifies and rows.features.others):
        return _with_kernel(Linear.name, rows, wishes)
    svm: Estimator = LinearSVR(quantile=wishes.quantile)
    if rows.classifies:
        svm = LinearSVC(class_weight=wishes.class_weight)
    device = wishes.device if wishes.device == "dask" else "cpu"
    svm.set_params(random_state=wishes.seed, n_jobs=wishes.n_jobs, device=device)
    return svm


def deviation(rows: Rows) -> float:
    return float(without_extremes(np.asarray(rows.y, np.float64)).std()) or 1.0
