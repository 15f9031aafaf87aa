"""The command line. TensorFlow is imported only once the arguments are known to be good."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from tfrewrite import rendering
from tfrewrite.errors import Error, MismatchError, RewriteWarning, UnsupportedError
from tfrewrite.files import atomic
from tfrewrite.report import Report

RUNS, FINDINGS_REMAIN, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
_MODEL_HELP = "a SavedModel folder, a .keras, .h5 or frozen .pb file, or file.py:name"
_TARGET_HELP = "tpu, xla, tflite or tflite-gpu"
Stage = Callable[[str], None]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # So that a plain `kill` also removes a half-written draft.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _own_stream(1) as out, _own_stream(2) as err:
            try:
                with _warnings_to(err), _progress(err) as stage:
                    status, show = arguments.command(arguments, stage)
                show(out)
            except Error as error:
                print(f"tfrewrite: {rendering.printable(str(error))}", file=err)
                return BAD_INPUT
            return int(status)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return RUNS
    finally:
        signal.signal(signal.SIGTERM, previous)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfrewrite",
        description="Mends TensorFlow models that a TPU, XLA or TFLite can't run, and checks the numbers.",
        epilog="Exit status: 0 if the model runs on the target, 1 if findings remain, 2 for bad input.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    check = commands.add_parser("check", help="report what the target can't run, and what can be fixed")
    fix = commands.add_parser("fix", help="write a model that the target can run")
    for command, function in ((check, _check), (fix, _fix)):
        command.set_defaults(command=function)
        command.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
        command.add_argument("--target", required=True, help=_TARGET_HELP)
        command.add_argument("--inputs", type=Path, metavar="FILE", help="example inputs, as .npz or .npy")
        command.add_argument("--format", choices=("text", "json", "html"), default="text", help="of standard output")
        command.add_argument("--unsafe", action="store_true", help="let Keras load Python code from the model's file")
    fix.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="a .tflite or .keras file, or a folder for a SavedModel",
    )
    fix.add_argument("--report", type=Path, metavar="FILE", help="also write the report: .json, .html, or else text")
    rules = commands.add_parser("rules", help="list the installed rules, or describe one")
    rules.set_defaults(command=_rules)
    rules.add_argument("name", nargs="?", metavar="NAME", help="a rule, an op or a library call")
    rules.add_argument("--target", help=_TARGET_HELP)
    return parser


def _check(arguments: argparse.Namespace, stage: Stage) -> tuple[int, Callable[[TextIO], None]]:
    from tfrewrite import api

    subject, inputs = _loaded(arguments, stage)
    stage("checking")
    with _about(arguments.model):
        report = api.check(subject, arguments.target, inputs=inputs)
    return _outcome(report, arguments.format)


def _fix(arguments: argparse.Namespace, stage: Stage) -> tuple[int, Callable[[TextIO], None]]:
    from tfrewrite import api
    from tfrewrite.files import models, outputs

    given = [models.source_path(arguments.model), *filter(None, [arguments.inputs])]
    atomic.refuse_to_overwrite(arguments.output, given)
    if arguments.report:
        atomic.refuse_to_overwrite(arguments.report, [*given, arguments.output])
    subject, inputs = _loaded(arguments, stage)
    outputs.check_format(arguments.output, subject, arguments.target)
    stage("fixing and checking")
    try:
        with _about(arguments.model):
            fixed = api.fix(subject, arguments.target, inputs=inputs)
            stage("writing")
            report = outputs.write(fixed, arguments.output)
    except (UnsupportedError, MismatchError) as error:
        if error.report is None or error.report.ok:
            raise
        report = error.report
    if arguments.report:
        form = {".json": "json", ".html": "html", ".htm": "html"}.get(arguments.report.suffix.lower(), "text")
        with atomic.written_whole(arguments.report) as draft, draft.open("w", encoding="utf-8") as file:
            _show(report, form, file)
    return _outcome(report, arguments.format)


def _rules(arguments: argparse.Namespace, stage: Stage) -> tuple[int, Callable[[TextIO], None]]:
    from tfrewrite import catalogue, targets

    families = targets.resolve(arguments.target).families if arguments.target else ()
    lines: list[rendering.Line] = []
    for entry in catalogue.entries(families, arguments.name):
        only = f" [{', '.join(entry.targets)}]" if entry.targets else ""
        lines.append([(entry.name, "bold"), (f": {', '.join(entry.replaces) or entry.kind}", "cyan"), (only, "")])
        details = (
            [*entry.description.splitlines(), f"({entry.kind} in {entry.module})"]
            if arguments.name
            else [entry.summary]
        )
        lines += [[(f"    {detail}", "")] for detail in details if detail]
    return RUNS, lambda out: _print(lines, out)


def _loaded(arguments: argparse.Namespace, stage: Stage) -> tuple[Any, Any]:
    from tfrewrite import targets
    from tfrewrite.files import examples, models

    target = targets.resolve(arguments.target)
    stage("loading the model")
    keeps_training = target.trains or str(getattr(arguments, "output", "")).lower().endswith(".keras")
    subject = models.load(arguments.model, unsafe=arguments.unsafe, compiled=keeps_training)
    return subject, examples.load(arguments.inputs, subject) if arguments.inputs else None


@contextlib.contextmanager
def _about(model: str) -> Iterator[None]:
    """Names the file in an error about its content."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{model}: {str(error).replace('`inputs`', '--inputs')}", error.report) from None


def _outcome(report: Report, form: str) -> tuple[int, Callable[[TextIO], None]]:
    return RUNS if report.ok else FINDINGS_REMAIN, lambda out: _show(report, form, out)


def _show(report: Report, form: str, out: TextIO) -> None:
    if form == "text":
        _print(rendering.lines(report), out)
    else:
        print(report.to_json() if form == "json" else report.to_html(), file=out)


def _print(lines: list[rendering.Line], out: TextIO) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(file=out, soft_wrap=True, highlight=False)
    for line in lines:
        console.print(Text.assemble(*line))


@contextlib.contextmanager
def _own_stream(descriptor: int) -> Iterator[TextIO]:
    """A stream to where the descriptor led. What TensorFlow and the model's own code write to it is dropped."""
    python_stream = sys.stdout if descriptor == 1 else sys.stderr
    python_stream.flush()
    with (
        open(os.dup(descriptor), "w", encoding="utf-8", errors="backslashreplace") as own,
        open(os.devnull, "w") as null,
    ):
        os.dup2(null.fileno(), descriptor)
        try:
            with (contextlib.redirect_stdout if descriptor == 1 else contextlib.redirect_stderr)(null):
                yield own
        finally:
            python_stream.flush()
            os.dup2(own.fileno(), descriptor)


@contextlib.contextmanager
def _warnings_to(err: TextIO) -> Iterator[None]:
    """Ours are shown; those of other libraries are not."""

    def show(message: Warning | str, *where: Any) -> None:
        if isinstance(message, RewriteWarning) or "tfrewrite plugin" in str(message):
            text = "\n".join(map(rendering.printable, str(message).split("\n")))
            print(f"tfrewrite: warning: {text}", file=err)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        yield


@contextlib.contextmanager
def _progress(err: TextIO) -> Iterator[Stage]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn())
    console = Console(file=err)
    options = {"transient": True, "redirect_stdout": False, "redirect_stderr": False, "disable": not err.isatty()}
    with Progress(*columns, console=console, **options) as progress:  # type: ignore[arg-type]
        task = progress.add_task("starting TensorFlow", total=None)
        yield lambda description: progress.update(task, description=description)
