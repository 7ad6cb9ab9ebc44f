"""The `softhull` command. Its work is imported late, so that help appears at once."""

from importlib.metadata import version
from typing import Annotated

import typer

from softhull.cli import options as o
from softhull.cli.guard import guarded

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _examples(*commands: str) -> str:
    return "\n\n".join(["Examples:", *(f"softhull {command}" for command in commands)])


def _show_version(asked: bool) -> None:
    if asked:
        print("softhull", version("softhull"))
        raise typer.Exit


Version = Annotated[
    bool,
    typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True),
]


@app.callback(
    epilog=_examples(
        "train passengers.csv --target Survived -o model.softhull --report report.html",
        "predict model.softhull new.csv -o predictions.csv",
    )
)
def softhull(_: Version = False) -> None:
    """From a table to a tuned, explained support vector machine."""


@app.command(
    epilog=_examples(
        "train passengers.csv --target Survived -o model.softhull --report report.html",
        "train wines.xlsx --target quality --task regression --max-time 60",
        "train visits.csv --target outcome --group patient --metric auc",
        "train sensors.parquet --task novelty --nu 0.01",
    )
)
def train(
    data: o.Data,
    target: o.Target = None,
    output: o.ModelOutput = None,
    report: o.Report = None,
    force: o.Replace = False,
    group: o.Group = None,
    time: o.Time = None,
    random_split: o.RandomSplit = False,
    test: o.Test = None,
    metric: o.Metric = None,
    task: o.TaskOption = None,
    model: o.Model = None,
    kernel: o.Kernel = None,
    cost: o.Cost = None,
    nu: o.Nu = None,
    gamma: o.Gamma = None,
    epsilon: o.Epsilon = None,
    degree: o.Degree = None,
    coef0: o.Coef0 = None,
    class_weight: o.Weights = None,
    offset: o.Offset = None,
    vectors: o.Vectors = None,
    probability: o.Calibrate = False,
    number: o.Numbers = None,
    category: o.Categories = None,
    date: o.DateColumns = None,
    text: o.Texts = None,
    ignore: o.Ignored = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    sheet: o.SheetName = None,
    no_header: o.NoHeader = False,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
    missing: o.Missing = None,
    seed: o.Seed = 0,
    max_time: o.MaxTime = None,
    jobs: o.Jobs = None,
    device: o.Device = None,
    scheduler: o.Scheduler = None,
    json: o.Json = False,
    quiet: o.Quiet = False,
    _: Version = False,
) -> None:
    """Prepare the columns, tune a model, score it on held-out rows, and save it."""
    _run("train", locals())


@app.command(
    epilog=_examples(
        "predict model.softhull new.csv -o predictions.csv",
        "predict model.softhull new.csv --keep PassengerId --probabilities",
    )
)
def predict(
    model: o.ModelFile,
    data: o.Data,
    output: o.TableOutput = None,
    scores: o.Scores = False,
    probabilities: o.Probabilities = False,
    explain: o.Explain = False,
    keep: o.Keep = None,
    force: o.GoOn = False,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    sheet: o.SheetName = None,
    no_header: o.NoHeader = False,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
    missing: o.Missing = None,
    jobs: o.Jobs = None,
    device: o.Device = None,
    json: o.Json = False,
    quiet: o.Quiet = False,
    _: Version = False,
) -> None:
    """Write a prediction for each row, in order. Columns are matched by name."""
    _run("predict", locals())


@app.command(
    epilog=_examples(
        "evaluate model.softhull test.csv", "evaluate detector.softhull log.csv --target fault"
    )
)
def evaluate(
    model: o.ModelFile,
    data: o.Data,
    target: o.KnownAnswers = None,
    force: o.GoOn = False,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    sheet: o.SheetName = None,
    no_header: o.NoHeader = False,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
    missing: o.Missing = None,
    jobs: o.Jobs = None,
    device: o.Device = None,
    json: o.Json = False,
    quiet: o.Quiet = False,
    _: Version = False,
) -> None:
    """Score a model on rows whose target is known."""
    _run("evaluate", locals())


@app.command(epilog=_examples("inspect model.softhull", "inspect model.softhull --json"))
def inspect(model: o.ModelFile, json: o.Json = False, _: Version = False) -> None:
    """Show a model's columns, parameters, scores and certificate."""
    _run("inspect", locals())


@app.command(
    epilog=_examples(
        "export model.softhull -o model.onnx", "export model.softhull --format libsvm -o model.txt"
    )
)
def export(
    model: o.ModelFile,
    output: o.Exported,
    form: o.FormatOption = None,
    force: o.Replace = False,
    json: o.Json = False,
    _: Version = False,
) -> None:
    """Write a model for ONNX Runtime or LIBSVM, or as C."""
    _run("export", locals())


def _run(name: str, arguments: dict[str, object]) -> None:
    with guarded():
        from softhull.cli import commands

        commands.run(name, arguments)


def main() -> None:
    app(prog_name="softhull")
