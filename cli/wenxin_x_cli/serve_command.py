"""wenxin-x serve."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from wenxin_x_cli.options import LoadOptions, TableOptions, _Options
from wenxin_x_cli.output import Outcome, command
from wenxin_x_cli.search_command import CorpusOptions
from wenxin_x_cli.wenxin_commands import Plugins, load_classes


def _option(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Server", show_default=False)


@dataclass(frozen=True, kw_only=True)
class ServerOptions(_Options):
    host: Annotated[str | None, _option("The address to listen on; 127.0.0.1, this machine alone.")] = None
    port: Annotated[int | None, _option("8000; or 0 for any that is free.")] = None
    max_body_bytes: Annotated[int | None, _option("A larger body gets status 413; 1048576.")] = None
    max_inputs: Annotated[int | None, _option("A request with more inputs gets 413; 1024.")] = None
    max_queue: Annotated[int | None, _option("While this many requests wait, the next gets 429; 256.")] = None


@command
def serve(
    *,
    model: Annotated[str, typer.Argument(help="A run folder, an export, or a Hugging Face id or folder.")],
    server: ServerOptions,
    corpus: Annotated[
        Path | None, typer.Option(help="Documents for /search: a table, JSON lines, or a text a line.")
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(help="Keep only this many of the highest scores, and of a search's hits.")
    ] = None,
    loading: LoadOptions,
    searching: CorpusOptions,
    reading: TableOptions,
    plugin: Plugins = None,
) -> Outcome:
    """Answer over HTTP, until SIGTERM or Ctrl-C. Set WENXIN_X_API_KEY to ask clients for that key."""
    import wenxin_x

    load_classes(plugin)
    options = server.given() | loading.given() | searching.given() | reading.given()
    served = wenxin_x.serve(model, corpus=corpus, top_k=top_k, **options)
    return Outcome(served, f"Stopped. Requests answered: {served['answered']:,}.")
