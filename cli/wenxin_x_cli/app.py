"""The list of commands."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from wenxin_x_cli import (
    augment_command,
    cache_commands,
    calibrate_command,
    compare_command,
    data_commands,
    distill_command,
    doctor_command,
    embed_command,
    export_command,
    model_commands,
    search_command,
    serve_command,
    suspects_command,
    tune_command,
    wenxin_commands,
)
from wenxin_x_cli.repeats import RepeatingCommand


class _QuickHelp(TyperGroup):
    """Lists the commands as plain text, because loading Rich would double the wait."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        super(TyperGroup, self).format_help(ctx, formatter)


app = typer.Typer(
    cls=_QuickHelp,
    help="Fine-tune NLP models from cached data sets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        from wenxin_x import __version__

        print(f"wenxin-x {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


for _command in (
    data_commands.tasks,
    data_commands.prepare,
    data_commands.check,
    suspects_command.suspects,
    augment_command.augment,
    model_commands.train,
    tune_command.tune,
    tune_command.runs,
    distill_command.distill,
    model_commands.evaluate,
    calibrate_command.calibrate,
    model_commands.predict,
    embed_command.embed,
    search_command.search,
    serve_command.serve,
    compare_command.compare,
    export_command.export,
    wenxin_commands.convert,
    doctor_command.doctor,
):
    app.command(cls=RepeatingCommand)(_command)
app.add_typer(cache_commands.cache_app, name="cache")
