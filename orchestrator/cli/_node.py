"""Internal entry point of a node's subprocess in a standalone bundle, which has no `python` executable."""

from argparse import ArgumentParser, Namespace

from orchestrator.teams.worker import main


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> int:
    main()
    return 0
