"""The command line. TensorFlow is imported only once the arguments are known to be good."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from tfrewrite import __version__
from tfrewrite.files import atomic, paths
from tfrewrite.report import rendering
from tfrewrite.report.errors import Error, MismatchError, RewriteWarning, UnsupportedError
from tfrewrite.report.findings import Report

RUNS, FINDINGS_REMAIN, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
_MODEL_HELP = "a SavedModel folder, a .keras, .h5 or frozen .pb file, or file.py:name"
_TARGET_HELP = "tpu, xla, tflite, tflite-gpu, tflite-int8 or tflite-micro"
Stage = Callable[[str], None]
#: The exit status, and what to print, styled for a given stream.
Outcome = tuple[int, Callable[[TextIO], str]]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    _reopen_closed_streams()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        with _interrupted_by_kill(), _own_stream(1) as out, _own_stream(2) as err:
            try:
                with _warnings_to(err), _progress(err) as stage:
                    status, text = arguments.command(arguments, stage)
                _deliver(text(out), out)
            except Error as error:
                _tell(rendering.printable(str(error)), err)
                return BAD_INPUT
            return int(status)
    except KeyboardInterrupt:
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfrewrite",
        description="Mends TensorFlow models that a TPU, XLA or TFLite can't run, and checks the numbers.",
        epilog="Exit status: 0 if the model runs on the target, 1 if findings remain, 2 for bad input.",
    )
    parser.add_argument("--version", action="version", version=f"tfrewrite {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    check = commands.add_parser("check", help="report what the target can't run, and what can be fixed")
    fix = commands.add_parser("fix", help="write a model that the target can run")
    for command, function in ((check, _check), (fix, _fix)):
        command.set_defaults(command=function)
        command.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
        command.add_argument("--target", required=True, help=_TARGET_HELP)
        command.add_argument(
            "--inputs", type=_path, metavar="FILE", help="example inputs, as .npz or .npy; also the calibration data"
        )
        command.add_argument(
            "--signature", action="append", metavar="KEY", help="take only this signature; may be repeated"
        )
        command.add_argument("--format", choices=("text", "json", "html"), default="text", help="of standard output")
        command.add_argument("--unsafe", action="store_true", help="let Keras load Python code from the model's file")
    fix.add_argument(
        "-o",
        "--output",
        type=_path,
        required=True,
        metavar="OUT",
        help="a .tflite, .cc or .keras file, or a folder for a SavedModel",
    )
    fix.add_argument("--batch-size", type=int, metavar="N", help="fix the batch size of a .tflite file")
    fix.add_argument("--recurrent", choices=("fused", "unrolled", "loop"), help="the form of recurrent layers in it")
    fix.add_argument("--quantize", choices=("dynamic", "float16", "int8", "int16"), help="store it in fewer bits")
    fix.add_argument("--report", type=_path, metavar="FILE", help="also write the report: .json, .html, or else text")
    rules = commands.add_parser("rules", help="list the installed rules, or describe one")
    rules.set_defaults(command=_rules)
    rules.add_argument("name", nargs="?", metavar="NAME", help="a rule, an op or a library call")
    rules.add_argument("--target", help=_TARGET_HELP)
    return parser


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))


def _check(arguments: argparse.Namespace, stage: Stage) -> Outcome:
    from tfrewrite import api

    subject, inputs = _loaded(arguments, stage)
    stage("checking")
    with _about(arguments.model):
        report = api.check(subject, arguments.target, inputs=inputs)
    return _outcome(report, arguments.format)


def _fix(arguments: argparse.Namespace, stage: Stage) -> Outcome:
    from tfrewrite import api
    from tfrewrite.files import c_array, conversion, models, outputs

    given = [models.source_path(arguments.model), *filter(None, [arguments.inputs])]
    is_source = arguments.output.suffix.lower() in c_array.SUFFIXES
    is_tflite = is_source or arguments.output.suffix.lower() == ".tflite"
    choices = {"recurrent": arguments.recurrent, "batch_size": arguments.batch_size}
    if not is_tflite and any(choice is not None for choice in (*choices.values(), arguments.quantize)):
        raise Error(f"{arguments.output}: --recurrent, --batch-size and --quantize are for a .tflite file.")
    if is_source:
        c_array.check_header(arguments.output, [*given, *filter(None, [arguments.report])])
    outputs.check_place(arguments.output, given)
    if arguments.report:
        paths.check_output(arguments.report, given, folder=False)
        if arguments.report.resolve().is_relative_to(arguments.output.resolve()):
            raise Error(f"{arguments.report}: writing there would overwrite or change {arguments.output}.")
    subject, inputs = _loaded(arguments, stage)
    outputs.check_format(arguments.output, subject, arguments.target)
    stage("fixing and checking")
    try:
        with _about(arguments.model):
            if is_tflite:
                asked = conversion.arguments(arguments.target, arguments.quantize, inputs, arguments.batch_size)
                content = api.to_tflite(subject, **asked, **choices)
                report = api.explain(content)
                if is_source:
                    c_array.write(content, arguments.output, report.arena_bytes)
                else:
                    with atomic.written_whole(arguments.output) as draft:
                        draft.write_bytes(content)
            else:
                fixed = api.fix(subject, arguments.target, inputs=inputs)
                stage("writing")
                report = outputs.write(fixed, api.session_of(fixed), arguments.output, given[0])
    except (UnsupportedError, MismatchError) as error:
        if error.report is None or error.report.ok:
            raise
        report = error.report
    if arguments.report:
        form = {".json": "json", ".html": "html", ".htm": "html"}.get(arguments.report.suffix.lower(), "text")
        with (
            atomic.written_whole(arguments.report) as draft,
            draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
        ):
            file.write(_rendered(report, form, file))
    return _outcome(report, arguments.format)


def _rules(arguments: argparse.Namespace, stage: Stage) -> Outcome:
    from tfrewrite import catalogue, targets

    families = targets.resolve(arguments.target).rule_names if arguments.target else ()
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
    return RUNS, lambda out: _styled(lines, out)


def _loaded(arguments: argparse.Namespace, stage: Stage) -> tuple[Any, Any]:
    from tfrewrite import targets
    from tfrewrite.files import examples, frozen_graph, models
    from tfrewrite.subjects import module

    target = targets.resolve(arguments.target)
    stage("loading the model")
    output = str(getattr(arguments, "output", "")).lower()
    subject = models.load(arguments.model, unsafe=arguments.unsafe, compiled=target.trains or output.endswith(".keras"))
    arrays = examples.read(arguments.inputs) if arguments.inputs else None
    if arrays:
        subject, arrays = frozen_graph.with_defaults_from(subject, arrays)
    if arguments.signature:
        with _about(arguments.model):
            subject = module.narrowed(subject, arguments.signature)
    return subject, examples.in_order(arrays, subject, arguments.inputs) if arrays else None


@contextlib.contextmanager
def _about(model: str) -> Iterator[None]:
    """Names the file in an error about its content."""
    try:
        yield
    except Error as error:
        message = str(error).replace("`inputs`", "--inputs").replace("`representative_dataset`", "--inputs")
        raise type(error)(f"{model}: {message}", error.report) from None


def _outcome(report: Report, form: str) -> Outcome:
    return RUNS if report.ok else FINDINGS_REMAIN, lambda out: _rendered(report, form, out)


def _rendered(report: Report, form: str, out: TextIO) -> str:
    if form == "text":
        return _styled(rendering.lines(report), out)
    return f"{report.to_json() if form == 'json' else report.to_html()}\n"


def _styled(lines: list[rendering.Line], out: TextIO) -> str:
    """Left to write by itself, rich would end the process at a closed pipe, with a status of its own."""
    from rich.console import Console
    from rich.text import Text

    console = Console(file=out, soft_wrap=True, highlight=False)
    with console.capture() as capture:
        for line in lines:
            console.print(Text.assemble(*line))
    return capture.get()


def _deliver(text: str, out: TextIO) -> None:
    """A reader that has left, such as `head`, changes nothing about the model, and so not the exit status."""
    try:
        with contextlib.suppress(BrokenPipeError):
            print(text, end="", file=out, flush=True)
    except OSError as error:
        raise Error(f"standard output can't be written: {error.strerror}.") from None


def _tell(message: str, err: TextIO) -> None:
    with contextlib.suppress(OSError):
        print(f"tfrewrite: {message}", file=err, flush=True)


@contextlib.contextmanager
def _interrupted_by_kill() -> Iterator[None]:
    """So that a plain `kill` also removes a half-written draft. Only the main thread gets signals."""
    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield


@contextlib.contextmanager
def _own_stream(descriptor: int) -> Iterator[TextIO]:
    """A stream to where the descriptor led. What TensorFlow and the model's own code write to it is dropped."""
    python_stream = sys.stdout if descriptor == 1 else sys.stderr
    with open(os.devnull, "w", errors="backslashreplace") as null:
        _flush(python_stream)
        own = open(os.dup(descriptor), "w", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
        os.dup2(null.fileno(), descriptor)
        try:
            with (contextlib.redirect_stdout if descriptor == 1 else contextlib.redirect_stderr)(null):
                yield own
        finally:
            _flush(python_stream)
            os.dup2(own.fileno(), descriptor)
            with contextlib.suppress(OSError):  # Closing tries again what could not be written.
                own.close()


def _flush(stream: TextIO | None) -> None:
    if stream is not None:
        stream.flush()


def _reopen_closed_streams() -> None:
    """After `>&-`, the next file to be opened would get the descriptor, and with it what is printed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


@contextlib.contextmanager
def _warnings_to(err: TextIO) -> Iterator[None]:
    """Ours are shown; those of other libraries are not."""

    def show(message: Warning | str, *where: Any) -> None:
        if isinstance(message, RewriteWarning) or "tfrewrite plugin" in str(message):
            text = "\n".join(map(rendering.printable, str(message).split("\n")))
            _tell(f"warning: {text}", err)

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
