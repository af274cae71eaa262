"""The command line: argument parsing and printing only."""

from allocator.cli.commands import main

__all__ = ["main"]
