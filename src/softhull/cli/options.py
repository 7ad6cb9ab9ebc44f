"""The options of the `softhull` command, as types."""

import codecs
import math
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


def _option(panel: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)


def _check(holds: Callable[[Any], object], wanted: str) -> Callable[[object], object]:
    def checked(value: object) -> object:
        try:
            if value is None or holds(value):
                return value
        except LookupError:
            pass
        raise typer.BadParameter(f"it must be {wanted}.")

    return checked


_POSITIVE = _check(lambda value: value > 0, "above 0")
_NOT_NEGATIVE = _check(lambda value: 0 <= value < math.inf, "0 or more")

Task = StrEnum("Task", "classification regression novelty")
ModelName = StrEnum("ModelName", "svc nusvc svr nusvr oneclasssvm svdd linearsvc linearsvr")
KernelName = StrEnum("KernelName", "rbf linear poly sigmoid laplacian chi2 intersection tanimoto")
OffsetName = StrEnum("OffsetName", "margin midpoint min_error bayes")
Format = StrEnum("Format", "libsvm onnx c")


class DateOrder(StrEnum):
    day = "day-first"
    month = "month-first"


Data = Annotated[
    Path,
    typer.Argument(
        help="CSV, TSV, Parquet, xlsx, ARFF, JSON lines or LIBSVM text; - is standard input.",
        show_default=False,
    ),
]
ModelFile = Annotated[
    Path, typer.Argument(help="A file from train, or from softhull.save.", show_default=False)
]
Json = Annotated[bool, _option(None, "Print the result as JSON.", "--json")]
Quiet = Annotated[bool, _option(None, "Show no progress.", "--quiet", "-q")]
Replace = Annotated[bool, _option(None, "Replace a file even if it is of another kind.", "--force")]
GoOn = Annotated[
    bool,
    _option(
        None,
        "Go on if a whole column is unlike training's, or the output is of another kind.",
        "--force",
    ),
]
KnownAnswers = Annotated[
    str | None,
    _option(
        None,
        "The column of right answers, or for a detector, of faults. Default: as in training.",
        "--target",
        "-t",
        metavar="COLUMN",
    ),
]
Target = Annotated[
    str | None, _option(None, "The column to predict.", "--target", "-t", metavar="COLUMN")
]

_FILE = "How the file is written"
Encoding = Annotated[
    str | None,
    _option(
        _FILE,
        "Such as cp1252 or utf-16. Default: UTF-8.",
        callback=_check(
            lambda name: codecs.lookup(name)._is_text_encoding, "a text encoding, such as cp1252"
        ),
    ),
]
Separator = Annotated[
    str | None,
    _option(
        _FILE,
        "Between cells: one character, or 'tab'.",
        callback=_check(
            lambda s: (len(s) == 1 and s not in '"\r\n') or s.lower() in ("tab", r"\t"),
            "one character, or 'tab'",
        ),
    ),
]
SheetName = Annotated[str | None, _option(_FILE, "Of a workbook. Default: the first visible.")]
NoHeader = Annotated[
    bool, _option(_FILE, "The columns have no names: call them 1, 2, ...", "--no-header")
]
Decimal = Annotated[
    str | None,
    _option(
        _FILE,
        "The decimal mark, '.' or ','.",
        callback=_check(lambda mark: mark in (".", ","), "'.' or ','"),
    ),
]
Dates = Annotated[DateOrder | None, _option(_FILE, "How to read 01/02/2024.", case_sensitive=False)]
Missing = Annotated[list[str] | None, _option(_FILE, "More text that means a gap. Repeatable.")]

_COLUMNS = "Overruling a column's treatment (each is repeatable)"
Numbers = Annotated[list[str] | None, _option(_COLUMNS, "Use as a number.", metavar="COLUMN")]
Categories = Annotated[list[str] | None, _option(_COLUMNS, "Use as categories.", metavar="COLUMN")]
DateColumns = Annotated[list[str] | None, _option(_COLUMNS, "Use as a date.", metavar="COLUMN")]
Texts = Annotated[list[str] | None, _option(_COLUMNS, "Use as free text.", metavar="COLUMN")]
Ignored = Annotated[list[str] | None, _option(_COLUMNS, "Set aside.", metavar="COLUMN")]

_SCORING = "Scoring (on a fifth of the rows, by any groups or order that they show)"
Group = Annotated[
    str | None, _option(_SCORING, "Keep rows with the same value together.", metavar="COLUMN")
]
Time = Annotated[
    str | None, _option(_SCORING, "Hold out the latest rows, and tune forwards.", metavar="COLUMN")
]
RandomSplit = Annotated[
    bool, _option(_SCORING, "Split at random, whatever the rows show.", "--random-split")
]
Test = Annotated[Path | None, _option(_SCORING, "Score on this table.", metavar="FILE")]
Metric = Annotated[
    str | None,
    _option(
        _SCORING,
        "What tuning aims at: accuracy, balanced_accuracy, f1 or auc; r2, rmse or mae.",
        callback=lambda name: name and name.lower().replace("-", "_").removeprefix("roc_"),
    ),
]

_MODEL = "Fixing the model (the rest is tuned)"
TaskOption = Annotated[
    Task | None, _option(_MODEL, "Default: from the target.", case_sensitive=False)
]
Model = Annotated[
    ModelName | None,
    _option(
        _MODEL,
        "Default: chosen with the columns' maps, unless a flag below fixes it.",
        case_sensitive=False,
    ),
]
Kernel = Annotated[
    KernelName | None,
    _option(_MODEL, "Default: chosen, or rbf if a flag fixes the model.", case_sensitive=False),
]
Cost = Annotated[
    float | None, _option(_MODEL, "The cost of errors.", "--C", "-C", "-c", callback=_POSITIVE)
]
Nu = Annotated[
    float | None,
    _option(
        _MODEL,
        "The share of margin errors; for novelty, 0.05.",
        callback=_check(lambda nu: 0 < nu <= 1, "above 0 and at most 1"),
    ),
]
Gamma = Annotated[float | None, _option(_MODEL, "The kernel's coefficient.", callback=_POSITIVE)]
Epsilon = Annotated[
    float | None, _option(_MODEL, "The error that regression ignores.", callback=_NOT_NEGATIVE)
]
Degree = Annotated[int | None, _option(_MODEL, "Of the poly kernel. Default: 3.", min=1)]
Coef0 = Annotated[float | None, _option(_MODEL, "The constant of poly (1) or sigmoid (0).")]
Weights = Annotated[str | None, _option(_MODEL, "'balanced', or as in 'yes=3,no=1'.")]
Offset = Annotated[
    OffsetName | None, _option(_MODEL, "Where the boundary goes.", case_sensitive=False)
]
Vectors = Annotated[
    int | None,
    _option(_MODEL, "A small model, of at most N vectors.", metavar="N", min=1, max=10_000),
]
Calibrate = Annotated[
    bool, _option(_MODEL, "Calibrate probabilities.", "--probability", "--probabilities")
]

_RUNNING = "Running"
Seed = Annotated[int, _option(_RUNNING, "For the folds. Default: 0.", min=0, max=2**32 - 1)]
MaxTime = Annotated[
    float | None,
    _option(_RUNNING, "For tuning and fitting.", metavar="SECONDS", callback=_POSITIVE),
]
Jobs = Annotated[int | None, _option(_RUNNING, "Threads. Default: all cores.", min=1)]
Device = Annotated[
    str | None, _option(_RUNNING, "cpu, a PyTorch device such as cuda, or for train, dask.")
]
Scheduler = Annotated[
    str | None,
    _option(
        _RUNNING,
        "A Dask cluster to train on. --device dask alone starts a local one.",
        metavar="ADDRESS",
    ),
]

ModelOutput = Annotated[
    Path | None,
    _option(None, "The model file. Default: the table's name, with .softhull.", "--output", "-o"),
]
Report = Annotated[Path | None, _option(None, "Also write an HTML report.")]
TableOutput = Annotated[
    Path | None, _option(None, "A CSV or TSV file. Default: standard output.", "--output", "-o")
]
Scores = Annotated[bool, _option(None, "Add the decision values.", "--scores")]
Probabilities = Annotated[
    bool, _option(None, "Add each class's probability.", "--probabilities", "--probability")
]
Explain = Annotated[bool, _option(None, "Add each row's three strongest reasons.", "--explain")]
Keep = Annotated[
    list[str] | None, _option(None, "Copy an input column. Repeatable.", metavar="COLUMN")
]
Exported = Annotated[Path, _option(None, "The file to write.", "--output", "-o")]
FormatOption = Annotated[
    Format | None,
    _option(None, "Default: from the file's extension.", "--format", "--to", case_sensitive=False),
]
