"""The `translate` command."""

from translate.cli import agents, checking, setup, translating
from translate.cli.common import main

__all__ = ["agents", "checking", "main", "setup", "translating"]  # each adds its commands to `main`
