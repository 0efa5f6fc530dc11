"""Names and helpers that several test files share."""

import json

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


def read_lines(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
