"""Names and helpers that several test files share."""

import json
import tracemalloc

from typer.main import get_command
from typer.testing import CliRunner

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"


def cli(*arguments):
    """Run the command in this process. The result has `exit_code`, `stdout` and `stderr`."""
    from wenxin_x_cli.app import app

    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def cli_json(*arguments):
    result = cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def cli_command(*words):
    """Return the parser of a command, such as `cache prune`. It has `params`."""
    from wenxin_x_cli.app import app

    command = get_command(app)
    for word in words:
        command = command.commands[word]
    return command


def read_lines(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def with_peak_memory(function, *arguments, **keywords):
    """Return the function's result, and the most bytes that Python held for it."""
    tracemalloc.start()
    try:
        return function(*arguments, **keywords), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
