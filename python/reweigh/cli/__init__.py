"""The `reweigh` command: files in, tables and reports out."""

from reweigh.cli.commands import main

__all__ = ["main"]
