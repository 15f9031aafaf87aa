"""Measures tfrewrite, and writes docs/benchmarks.md, speed.md and accuracy.md.

Each module here whose name has no leading underscore is a section of that page. The first line of its docstring is
the heading, the rest is the text under it, and its `measure(pattern)` returns the tables as Markdown. `pattern` is a
regular expression that picks cases by name; the empty one picks all.
"""
