"""What each of the `softhull` command's subcommands does."""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from enum import Enum
from pathlib import Path
from types import SimpleNamespace as Arguments
from typing import NamedTuple

from rich.console import Console
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from softhull.cli import evaluation, libsvm_export, outputs, predictions, printing, writing
from softhull.cli.guard import tell
from softhull.cli.reasons import Reasons
from softhull.cli.training import dataset, dependence, study, summary, testing
from softhull.cli.training.recipe import Recipe
from softhull.encoding.spelling import key
from softhull.engine.devices import device_for
from softhull.estimators import pipelines
from softhull.estimators.base import BaseSVM
from softhull.estimators.reduced import inner_svm
from softhull.exporting import to_c, to_onnx
from softhull.formats.atomic import no_more_open_than, replacing
from softhull.saving import load, save
from softhull.tables import files
from softhull.tables.model import TableModel
from softhull.tables.sheet import Spelling, listed

_GIVEN = ("kernel", "nu", "gamma", "epsilon", "degree", "coef0", "class_weight", "offset")


def run(name: str, arguments: dict[str, object]) -> None:
    plain = {k: v.value if isinstance(v, Enum) else v for k, v in arguments.items()}
    actions = {action.__name__: action for action in (train, predict, evaluate, inspect, export)}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        try:
            actions[name](Arguments(**plain, caught=caught))
        finally:
            for message in _messages(caught):
                tell(f"Warning: {message}")


def _messages(caught: list[warnings.WarningMessage]) -> list[str]:
    """Those about the model, and not the libraries' remarks to programmers."""
    ours = (w for w in caught if w.category in (ConvergenceWarning, FitFailedWarning))
    texts = (str(w.message).replace("Raise max_time", "Raise --max-time") for w in ours)
    return list(dict.fromkeys(texts))


def _spelling(a: Arguments) -> Spelling:
    encoding = "utf-8-sig" if key(a.encoding or "utf8").replace("-", "") == "utf8" else a.encoding
    separator = "\t" if len(a.separator or "") > 1 else a.separator
    return Spelling(
        encoding, separator, a.sheet, a.decimal, a.dates, tuple(a.missing or ()), not a.no_header
    )


def train(a: Arguments) -> None:
    piped = str(a.data) == files.STANDARD_INPUT
    output = a.output or Path(("model" if piped else a.data.stem) + ".softhull")
    sources = outputs.sources(a.data, a.test)
    outputs.check({outputs.MODEL: output, outputs.REPORT: a.report}, sources, a.force)
    if a.random_split and (a.group or a.time):
        raise ValueError("--random-split is the opposite of --group and --time. Choose one.")
    if a.test and os.path.realpath(a.test) == os.path.realpath(a.data):
        raise ValueError("--test names the training file, whose rows would flatter the model.")
    given = {name: getattr(a, name) for name in _GIVEN}
    given |= {"C": a.cost, "probability": a.probability or None, "n_jobs": a.jobs}
    given = {name: value for name, value in given.items() if value is not None}
    recipe = Recipe(a.model, given, a.seed, a.max_time, a.metric, a.vectors)
    flags = {
        kind: getattr(a, kind) or [] for kind in ("number", "category", "date", "text", "ignore")
    }
    data = dataset.load(a.data, _spelling(a), a.target, recipe.task(a.task), flags, a.group, a.time)
    if not (a.output or a.force):
        outputs.check_default_name(output, data.target)
    data = dependence.respected(data, a.seed, a.random_split)
    data = data.with_calendars() if recipe.is_automatic(data) else data
    data = testing.with_test_file(data, a.test) if a.test else data
    device = a.device or ("dask" if a.scheduler else "cpu")
    given |= {} if device == "cpu" else {"device": device}
    with device_for(device, 1).connection(a.scheduler):
        done = study.run(data, recipe, verbose=not a.quiet)
        page = None
        if a.report:
            from softhull.cli.training.report.page import render

            with Console(stderr=True, quiet=a.quiet).status("Writing the report"):
                remarks = [*data.remarks, *_messages(a.caught)]
                with warnings.catch_warnings(action="ignore"):  # of fits that are only drawn
                    page = render(done, "standard input" if piped else a.data.name, remarks)
    # Both files appear, or neither does.
    with no_more_open_than(*sources), replacing(a.report) if page else nullcontext() as file:
        if file and page:
            file.write(page.encode(errors="replace"))
        save(done.model, output)
    facts = summary.facts(done.model)
    table = summary.table_facts(done.model)
    written = {"model_file": str(output), "report": a.report and str(a.report)}
    why = "" if data.reason == "as asked" else f"\nThat is because {data.reason}; --task overrules."
    printing.show(
        facts.as_json()
        | written
        | {"warnings": [*table.warnings, *data.remarks, *_messages(a.caught)]},
        a.json,
        "\n".join([printing.heading(facts) + why, *data.remarks]),
        printing.columns(table.columns),
        printing.model(facts),
        "Wrote " + " and ".join(filter(None, written.values())),
    )
    sys.stdout.flush()
    for message in table.warnings:
        tell(f"Warning: {message}")


def _table_model(a: Arguments) -> TableModel:
    model = load(a.model)
    model = model if isinstance(model, TableModel) else TableModel._around(model)
    if a.device == "dask":
        raise ValueError("--device dask is for train. Predictions stream through this machine.")
    svm = inner_svm(model.estimator_).set_params(n_jobs=a.jobs)
    if isinstance(svm, BaseSVM):
        svm.device = a.device or "cpu"
    elif a.device not in (None, "cpu"):
        raise ValueError(f"--device does not apply to {type(svm).__name__}, which runs on the CPU.")
    if hasattr(svm, "decision_function_shape"):
        svm.decision_function_shape = "ovr"
    return model


def predict(a: Arguments) -> None:
    outputs.check({outputs.PREDICTIONS: a.output}, outputs.sources(a.data, a.model), a.force)
    suffix = a.output.suffix.lower() if a.output else ""
    if suffix in (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".bz2"):
        raise ValueError(f"Predictions are written as .csv, .tsv or .json, not as {suffix}.")
    model = _table_model(a)
    keep = a.keep or []
    svm = inner_svm(model.estimator_)
    if a.probabilities and not len(getattr(svm, "probA_", ())):
        raise ValueError("Only a classifier that was trained with --probability has probabilities.")
    if a.scores and model.task_ == "regression":
        raise ValueError(
            "--scores does not apply to regression, where the prediction is the score."
        )

    stream = predictions.Stream(model, model._reader(_spelling(a)), a.force)
    reasons = Reasons(model) if a.explain else None
    contrary = 0

    def batches() -> Iterator[writing.Columns]:
        nonlocal contrary
        for sheet, X in stream.batches(a.data, keep, a.quiet or not a.output):
            made = predictions.results(svm, X, a.scores, a.probabilities)
            contrary += predictions.against_the_odds(made)
            made |= reasons.columns(X) if reasons else {}
            copied = predictions.kept(sheet, keep).items()
            yield {
                f"input_{name}" if name in made else name: cells for name, cells in copied
            } | made

    if suffix == ".json" or (a.json and not a.output):
        parts = writing.as_json(batches())
    else:
        parts = writing.as_csv(batches(), "\t" if suffix == ".tsv" else ",")
    with (
        no_more_open_than(*outputs.sources(a.data)),
        replacing(a.output) if a.output else nullcontext(sys.stdout.buffer) as file,
    ):
        writing.write(parts, file, stream.faults)
    count = stream.rows
    if contrary:
        tell(
            f"Note: in {contrary:,} of {count:,} rows the prediction is not the most probable "
            f"class, since {predictions.why_against_the_odds(svm)}."
        )
    if a.output and a.json:
        printing.show({"rows": count, "output": str(a.output)}, True)
    elif a.output and not a.quiet:
        tell(f"Wrote {count:,} predictions to {a.output}")


def evaluate(a: Arguments) -> None:
    model = _table_model(a)
    target = a.target if model.task_ == "novelty" else a.target or model.target_
    if model.task_ != "novelty" and not target:
        raise ValueError("This model does not record its target. Name the column with --target.")
    stream = predictions.Stream(model, model._reader(_spelling(a)), a.force)
    batches = stream.batches(a.data, [target] if target else [], a.quiet)
    found = evaluation.scored(model, batches, target, stream.reader)
    printing.show(
        found.as_json(),
        a.json,
        printing.faults(found, target),
        printing.scores(found.scores, f"Scores on {found.scores.rows:,} rows"),
        printing.confusion(found),
    )


def inspect(a: Arguments) -> None:
    facts = summary.facts(load(a.model))
    heading = printing.heading(facts)
    if facts.classes:
        heading += f"\nClasses: {listed(facts.classes, 30)}"
    columns = printing.columns(facts.table.columns) if facts.table else ""
    cautions = [f"Warning: {message}" for message in facts.table.warnings] if facts.table else []
    printing.show(facts.as_json(), a.json, heading, columns, printing.model(facts), *cautions)


def export(a: Arguments) -> None:
    form = a.form or {".onnx": "onnx", ".libsvm": "libsvm", ".model": "libsvm", ".c": "c"}.get(
        a.output.suffix.lower()
    )
    if not form:
        raise ValueError("Choose --format onnx, --format c or --format libsvm.")
    ranges = Path(f"{a.output}.range")
    written = {
        outputs.EXPORTS[form]: a.output,
        outputs.RANGES: ranges if form == "libsvm" else None,
    }
    outputs.check(written, [a.model], a.force)
    with no_more_open_than(a.model):
        model = load(a.model)
        if form == "onnx":
            done = _write_onnx(model, a.output)
        elif form == "c":
            done = _write_c(model, a.output)
        else:
            done = _write_libsvm(model, a.output, ranges)
    facts = {"format": form, "output": str(a.output), **done.facts}
    printing.show(facts, a.json, f"Wrote {a.output}", *done.notes)


class _Exported(NamedTuple):
    """What there is to say of an export: as data, and in words."""

    facts: Mapping[str, object]
    notes: list[str]


def _write_onnx(model: BaseEstimator | TableModel, path: Path) -> _Exported:
    onnx = to_onnx(model)
    with replacing(path) as file:
        file.write(onnx.SerializeToString())
    inputs = [one.name for one in onnx.graph.input]
    results = [one.name for one in onnx.graph.output]
    notes = [f"Inputs: {listed(inputs, 40)}", f"Outputs: {listed(results, 40)}"]
    return _Exported({"inputs": inputs, "outputs": results}, notes)


def _write_c(model: BaseEstimator | TableModel, path: Path) -> _Exported:
    code, prefix = to_c(model, path.stem)
    with replacing(path) as file:
        file.write(code.encode())
    note = f"Its names begin with {prefix}_, and its first lines declare them."
    return _Exported({"prefix": prefix}, [note])


def _write_libsvm(model: BaseEstimator | TableModel, path: Path, ranges: Path) -> _Exported:
    features = list(model._features) if isinstance(model, TableModel) else []
    parts = pipelines.split(model.estimator_ if isinstance(model, TableModel) else model)
    if parts.steps or parts.of_targets:
        raise ValueError("LIBSVM's model file cannot hold a pipeline's scalers. Use ONNX.")
    if isinstance(model, TableModel) and (model._steps or any(f.calendar for f in features)):
        raise ValueError(
            "LIBSVM's files cannot hold what this model has learned about its columns. Use ONNX or "
            "C, or train with --kernel rbf."
        )
    legend = libsvm_export.write_libsvm(parts.last, features, path, ranges)
    facts: dict[str, object] = {}
    notes = []
    if legend.labels:
        facts["labels"] = legend.labels
        notes.append(f"Labels\n{printing.table(list(legend.labels.items()))}")
    if legend.features:
        facts["ranges"] = str(ranges)
        facts["features"] = legend.features
        notes.append(f"Features\n{printing.table(list(legend.features.items()))}")
        notes.append(f"Write rows with these features, and scale them with: svm-scale -r {ranges}")
    return _Exported(facts, notes)
