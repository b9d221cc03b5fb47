"""The `translate` command."""

from translate.cli import agents, checking, translating
from translate.cli.common import main

__all__ = ["agents", "checking", "main", "translating"]  # each adds its commands to `main`
