"""The commands and their arguments. Each imports what it needs, so that `--help` is quick."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hybridsnn import __version__
from hybridsnn.cli.text import printable
from hybridsnn.errors import MissingExtraError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Data = Annotated[
    str,
    Argument(
        help="An .npz, .amat or IDX file, a folder of IDX files, or a name: digits, mnist, "
        "mnist-bg, mnist-bg-rand, cifar10."
    ),
]
Device = Annotated[str, Option(help="auto, cpu or cuda: where convolutional nodes run.")]
ModelFile = Annotated[Path, Argument(help="A model file, as written by train -o.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Jobs = Annotated[int | None, Option(min=1, help="Threads. [default: all cores]")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hybridsnn {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Grow small, accurate spiking classifiers, and see what a decision costs."""


@app.command()
def train(
    data: Data,
    test: Annotated[
        str | None, Option(help="Data to score on. [default: DATA's test rows]")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Save the model here.")] = None,
    recipe: Annotated[
        str | None,
        Option(
            help="A paper's settings: t-hybrid, t-adaboost, m-hybrid, c-hybrid, covdense, "
            "un-stdp, csnn or s1c1."
        ),
    ] = None,
    unit: Annotated[
        str | None,
        Option(
            help="first-spike, conv-lif, lif, stdp, tempotron or mostafa. [default: by the data]"
        ),
    ] = None,
    encoder: Annotated[
        str | None,
        Option(
            help="image, level, cnn, csnn, gabor, binary, table or series. [default: by the unit]"
        ),
    ] = None,
    noise: Annotated[
        bool, Option("--noise", help="Train the cnn encoder on synthetic noise and clutter too.")
    ] = False,
    unlabelled: Annotated[str | None, Option(help="Further data, for the stdp unit alone.")] = None,
    epochs: Annotated[int | None, Option(help="Passes over the rows for each candidate.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Fixes the model.")] = 0,
    max_rounds: Annotated[int | None, Option(help="The most rounds.")] = None,
    max_time: Annotated[float | None, Option(help="Seconds for the fit.")] = None,
    max_ops: Annotated[float | None, Option(help="The most mean operations per decision.")] = None,
    topology: Annotated[
        str | None, Option(help="tree (usual), or flat: no node reads another.")
    ] = None,
    early_exit: Annotated[
        bool | None,
        Option(help="Let clear rows skip later nodes. [default: yes, except in recipes]"),
    ] = None,
    augment: Annotated[
        bool | None, Option(help="Train on warped images. [default: if it helps]")
    ] = None,
    input_kind: Annotated[
        str | None, Option(help="table, image or series. [default: by shape]")
    ] = None,
    jobs: Jobs = None,
    device: Device = "auto",
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print no progress.")] = False,
    json: Json = False,
) -> None:
    """Grow a tree, and print its accuracy, cost and shape."""
    from hybridsnn.cli.train import run

    settings = {
        "unit": unit,
        "encoder": encoder,
        "encoder__augment": "noise" if noise else None,
        "device": device,
        "max_rounds": max_rounds,
        "max_time": max_time,
        "max_ops": max_ops,
        "topology": topology,
        "early_exit": early_exit,
        "augment": augment,
        "input_kind": input_kind,
        "unit__epochs": epochs,
        "n_jobs": jobs,
        "random_state": seed,
        "verbose": not quiet,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    run(data, test, unlabelled, output, recipe, given, json)


@app.command()
def predict(
    model: ModelFile,
    data: Data,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class.")
    ] = False,
    jobs: Jobs = None,
    device: Device = "auto",
) -> None:
    """Print a CSV row for each sample (of the test rows, if DATA has any)."""
    from hybridsnn.cli import use

    use.predict(model, data, probabilities, jobs, device)


@app.command()
def evaluate(
    model: ModelFile,
    data: Data,
    energy: Annotated[
        bool, Option("--energy", help="Estimate energy for each chip, and by the paper's formula.")
    ] = False,
    jobs: Jobs = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Print accuracy and cost (on the test rows, if DATA has any)."""
    from hybridsnn.cli import use

    use.evaluate(model, data, energy, jobs, device, json)


@app.command()
def inspect(model: ModelFile, json: Json = False) -> None:
    """Print a model's input, classes, size and tree."""
    from hybridsnn.cli import use

    use.inspect(model, json)


@app.command()
def prune(
    model: ModelFile,
    output: Annotated[Path, Option("--output", "-o", help="Save the pruned model here.")],
    nodes: Annotated[int | None, Option(help="Keep this many of the largest votes.")] = None,
    keep_ancestors: Annotated[
        bool, Option("--keep-ancestors", help="With --nodes: keep light parents, without a vote.")
    ] = False,
    max_parameters: Annotated[int | None, Option(help="The most non-zero weights.")] = None,
    max_ops: Annotated[
        float | None, Option(help="The most operations: the mean on --data, or the worst case.")
    ] = None,
    data: Annotated[str | None, Option(help="Data on which to count operations and score.")] = None,
    json: Json = False,
) -> None:
    """Remove nodes, by the paper's rule or to a budget."""
    from hybridsnn.cli import use

    limits = {"n_nodes": nodes, "max_parameters": max_parameters, "max_ops": max_ops}
    use.prune(model, output, limits | {"keep_ancestors": keep_ancestors}, data, json)


@app.command()
def reproduce(
    name: Annotated[str | None, Argument(help="An experiment. Without one, list them.")] = None,
    quick: Annotated[bool, Option("--quick", help="A smoke run on a few rows.")] = False,
    output: Annotated[
        Path,
        Option("--output", "-o", help="Folder for results. Runs found there are not repeated."),
    ] = Path("hybridsnn-results"),
    jobs: Jobs = None,
    json: Annotated[bool, Option("--json", help="Print a JSON list of rows.")] = False,
) -> None:
    """Run a paper's experiment, and print its figures beside ours."""
    from hybridsnn.cli.reproduce import run

    run(name, output, quick, jobs, json)


def main() -> None:
    """Run a command. A user's mistake ends with one message and exit status 2."""
    warnings.formatwarning = lambda message, *_, **__: f"warning: {printable(str(message))}\n"
    try:
        app(prog_name="hybridsnn")
    except (ValueError, OSError, MemoryError, FloatingPointError, MissingExtraError) as error:
        message = str(error) or "Out of memory."
        if isinstance(error, OSError) and error.strerror:
            message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        print(f"error: {printable(' '.join(message.split()))}", file=sys.stderr)
        sys.exit(2)
