"""The rules that ship with tfrewrite. They load through the `tfrewrite.rules` entry point, like any plugin."""
