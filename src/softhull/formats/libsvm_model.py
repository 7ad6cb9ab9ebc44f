"""A model as LIBSVM holds it, and its text file."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from softhull._arrays import Floats, Indices, Sparse, dense
from softhull.engine.kernels import NAMED
from softhull.engine.kernels.base import Kernel
from softhull.engine.models import pairs
from softhull.engine.models.expansions import SupportVectors
from softhull.engine.models.model import Findings, Model
from softhull.engine.models.readouts import Calibration, Classes, Pairs, Readout, Region
from softhull.engine.models.standard import imported, support_vectors_of
from softhull.formats.atomic import Location, replacing
from softhull.formats.libsvm_data import format_rows, malformed, open_text, parse_rows

SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
KERNEL_TYPES = {kind.libsvm_name: kind for kind in NAMED.values() if kind.libsvm_name}
_KERNEL_KEYS = "degree", "gamma", "coef0"  # in the file's order
_WHOLE = ("degree", "nr_class", "total_sv", "label", "nr_sv")
_REAL = ("gamma", "coef0", "rho", "probA", "probB", "prob_density_marks")


def _nothing() -> NDArray[Any]:
    return np.empty(0)


@dataclass(frozen=True)
class LibsvmModel:
    """A decision value is the kernel sum less rho, and positive for a pair's first class."""

    svm_type: str
    kernel: Kernel
    rho: Floats
    coef: Floats  # packed as in `pairs`
    vectors: Sparse  # CSR, in which a feature's index is its column; or serial numbers in column 0
    label: Indices = field(default_factory=_nothing)
    nr_sv: Indices = field(default_factory=_nothing)
    probA: Floats = field(default_factory=_nothing)  # for regression, the scale of the errors
    probB: Floats = field(default_factory=_nothing)
    prob_density_marks: Floats = field(default_factory=_nothing)
    calibrated: bool = False  # For a single class there are no pairs, and so no probA to show it.

    @classmethod
    def of(cls, model: Model, svm_type: str, vectors: Sparse) -> "LibsvmModel":
        """`vectors` are the support vectors as the file lists them."""
        expansion = support_vectors_of(model)
        readout = model.readout
        rho = -readout.sign * model.intercept
        plain = cls(svm_type, model.kernel, rho, readout.sign * dense(expansion.dual_coef), vectors)
        if isinstance(readout, Classes):
            return replace(
                plain,
                label=readout.classes.astype(np.int64),
                nr_sv=expansion.n_support.astype(np.int64),
                probA=readout.calibration.prob_a,
                probB=readout.calibration.prob_b,
            )
        probability = model.findings.libsvm_probability
        if probability is None:
            return plain
        if isinstance(readout, Region):
            return replace(plain, prob_density_marks=probability)
        return replace(plain, probA=probability)

    def as_model(self, first_index: int, precedence: Indices | None = None) -> Model:
        """Column 0 of the model's rows has this index."""
        vectors = self.vectors
        support = np.arange(vectors.shape[0])
        if self.kernel.pairwise:
            support = vectors.data.astype(np.int64) - first_index
            width = int(support.max(initial=0)) + 1
        else:
            width = max(vectors.shape[1] - first_index, 1)
            parts = vectors.data, vectors.indices - first_index, vectors.indptr
            vectors = sp.csr_matrix(parts, (len(support), width))
        readout = Region() if self.svm_type == "one_class" else Readout()
        findings = Findings()
        if self.classifies:
            readout = Pairs(self.label, Calibration(self.probA, self.probB), precedence)
        elif self.has_probabilities:
            findings = Findings(libsvm_probability=np.append(self.probA, self.prob_density_marks))
        expansion = SupportVectors(
            kernel=self.kernel,
            support=support.astype(np.int32),
            support_vectors=vectors,
            n_support=np.array(self.nr_sv if self.classifies else [len(support)], np.int32),
            dual_coef=readout.sign * self.coef,
            packed=self.classifies,
            shape_fit=(len(support), width),
            costs=np.ones(len(self.rho)),
            first_index=first_index,
        )
        return imported(expansion, -readout.sign * self.rho, readout, findings)

    @property
    def classifies(self) -> bool:
        return self.svm_type in SVM_TYPES[:2]

    @property
    def has_probabilities(self) -> bool:
        return bool(self.calibrated or len(self.probA) or len(self.prob_density_marks))

    def in_order(self, order: Indices) -> "LibsvmModel":
        """The same classifier, with the classes at these positions first, second and so on."""
        count = len(order)
        own = np.repeat(np.arange(count), self.nr_sv)
        rank = np.argsort(order)
        vectors = np.argsort(rank[own], kind="stable")
        lines = np.arange(count - 1)[:, None]
        was = own[vectors]
        now = rank[own[vectors]]
        rival_now = lines + (lines >= now)
        rival_was = order[rival_now]
        flipped = (was < rival_was) != (now < rival_now)
        coef = self.coef[rival_was - (rival_was > was), vectors] * np.where(flipped, -1, 1)
        first, second = (order[side] for side in np.triu_indices(count, 1))
        former = pairs.index(np.minimum(first, second), np.maximum(first, second), count)
        sign = np.where(first < second, 1, -1)
        model = replace(
            self,
            rho=sign * self.rho[former],
            coef=coef,
            vectors=self.vectors[vectors],
            label=self.label[order],
            nr_sv=self.nr_sv[order],
        )
        if not self.has_probabilities:
            return model
        return replace(model, probA=self.probA[former], probB=sign * self.probB[former])


def write(model: LibsvmModel, path: Location) -> None:
    kernel = model.kernel
    header: dict[str, Iterable[float]] = {
        k: [getattr(kernel, k)] for k in _KERNEL_KEYS if k in kernel.parameters
    }
    header |= {
        "nr_class": [len(model.coef) + 1],
        "total_sv": [model.coef.shape[1]],
        "rho": model.rho,
    }
    for key in ("label", "probA", "probB", "prob_density_marks", "nr_sv"):
        if len(getattr(model, key)) or (model.calibrated and key in ("probA", "probB")):
            header[key] = getattr(model, key)
    lines = [f"svm_type {model.svm_type}", f"kernel_type {kernel.libsvm_name}"]
    lines += [key + "".join(f" {value:.17g}" for value in values) for key, values in header.items()]
    text = "\n".join([*lines, "SV", format_rows(model.coef.T, model.vectors, exact=True)])
    with replacing(path) as file:
        file.write(text.encode())


def read(path: Location) -> LibsvmModel:
    with open_text(path) as file:
        header: dict[str, list[Any]] = {}
        for number, line in enumerate(file, 1):
            key, *words = line.split() or [""]
            if key == "SV":
                return _assemble(header, file.read(), number + 1)
            if key:
                header[key] = _values(key, words, number)
    raise ValueError(f"{path} is not a whole LIBSVM model file: it has no line 'SV'.")


def _values(key: str, words: list[str], line: int) -> list[Any]:
    names = {"svm_type": SVM_TYPES, "kernel_type": KERNEL_TYPES}
    if key in names:
        if len(words) != 1 or words[0] not in names[key]:
            raise malformed(line, f"{key} must be one of {', '.join(names[key])}")
        return words
    if key not in _WHOLE + _REAL:
        raise malformed(line, f"a LIBSVM model file has no keyword {key[:30]!r}")
    kind = int if key in _WHOLE else float
    limit = 2**31 if key in _WHOLE else math.inf
    try:
        values = [kind(word) for word in words]
    except ValueError:
        values = [math.nan]
    signed = key not in ("degree", "gamma", "nr_class", "total_sv", "nr_sv")
    if not all(abs(value) < limit and (signed or value >= 0) for value in values):
        wanted = f"{'whole' if kind is int else 'finite'} numbers{'' if signed else ' from 0 up'}"
        raise malformed(line, f"{key} takes {wanted}")
    return values


def _assemble(header: dict[str, list[Any]], body: str, first_line: int) -> LibsvmModel:
    def take(key: str, count: int) -> Any:
        if len(header.get(key, ())) != count:
            found = len(header.get(key, ()))
            raise ValueError(f"The model file has {found} values for {key}, and needs {count}.")
        return np.array(header.get(key, ()), np.int64 if key in _WHOLE else None)

    svm_type = str(*take("svm_type", 1))
    kind = KERNEL_TYPES[str(*take("kernel_type", 1))]
    classes = int(*take("nr_class", 1))
    total = int(*take("total_sv", 1))
    classifies = svm_type in SVM_TYPES[:2]
    sums = classes * (classes - 1) // 2
    if classes != 2 and not (classifies and classes):
        raise ValueError(f"The model file has nr_class {classes}, which {svm_type} cannot have.")
    counts = {"rho": sums, **({"label": classes, "nr_sv": classes} if classifies else {})}
    optional = {"probA": sums, "probB": sums} if classifies else {"probA": 1}
    optional = {"prob_density_marks": 10} if svm_type == "one_class" else optional
    if optional.keys() & header.keys():
        counts |= optional
    arrays = {key: take(key, count) for key, count in counts.items()}
    if classifies and (arrays["nr_sv"].sum() != total or len(set(header["label"])) < classes):
        raise ValueError("The model file repeats a label, or its nr_sv do not sum to total_sv.")
    rows = parse_rows(body, classes - 1, first_line)
    if len(rows.lines) != total:
        raise ValueError(
            f"The model file has total_sv {total}, but not as many whole lines follow. "
            "Is it truncated?"
        )
    if total and not body.rstrip(" \t").endswith("\n"):
        raise ValueError(
            "The model file's last line has no end, so it was cut short inside a support vector. "
            "If you know that it is whole, add a line break."
        )
    if kind.pairwise:
        serial = rows.X[:, :1].toarray().ravel()
        wrong = (np.diff(rows.X.indptr) != 1) | (serial % 1 != 0) | (serial < 1) | (serial >= 2**31)
        rows.refuse(wrong, "a precomputed kernel's support vector is 0:serial_number")
    arrays["calibrated"] = classifies and "probA" in header
    kernel = kind(**{key: take(key, 1).item() for key in kind.parameters})
    return LibsvmModel(
        svm_type, kernel, coef=np.ascontiguousarray(rows.leading.T), vectors=rows.X, **arrays
    )
