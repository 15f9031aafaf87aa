"""Runs sections of the benchmarks, each in a process of its own, and rewrites them in docs/."""

import argparse
import importlib
import os
import subprocess
import sys

from benchmarks import _page


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(_page.sections())} (default: all)")
    parser.add_argument("-k", dest="pattern", default="", help="only the cases that match; leaves the page as it is")
    options = parser.parse_args()
    sections = options.sections or _page.sections()
    if unknown := set(sections) - set(_page.sections()):
        parser.error(f"no section is named {', '.join(sorted(unknown))}")
    if len(sections) == 1:
        _run(sections[0], options.pattern)
        return 0
    command = [sys.executable, "-m", "benchmarks", f"-k={options.pattern}" if options.pattern else "--"]
    failed = [name for name in sections if subprocess.run([*command, name]).returncode]
    if failed:
        print(f"These sections failed, and are as they were: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


def _run(name: str, pattern: str) -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["TFREWRITE_CACHE"] = "off"
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    module = importlib.import_module(f"benchmarks.{name}")
    try:
        tables = module.measure(pattern)
    except _page.Unavailable as needs:
        print(f"The section {name} is left as it was: it needs {needs}.", file=sys.stderr)
        return
    print(tables)
    if not pattern:
        _page.write(name, module.__doc__, tables)


if __name__ == "__main__":
    sys.exit(main())
