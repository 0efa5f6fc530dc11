"""wenxin-x search."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from wenxin_x_cli.options import RunningOptions, TableOptions, _Options
from wenxin_x_cli.output import Outcome, command, flagged


def _option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Search", show_default=False)


@dataclass(frozen=True, kw_only=True)
class CorpusOptions(_Options):
    """How a corpus is opened and its hits are ranked, here and in a server."""

    rerank: Annotated[
        str | None, _option("A cross-encoder, or a pair or regression run, that orders the best hits again.")
    ] = None
    rerank_label: Annotated[str | None, _option("The reranker's label that means a match.")] = None
    candidates: Annotated[int | None, _option("Hits that the reranker scores for each query; 50.")] = None
    approximate: Annotated[
        bool | None,
        _option("Use an index that is faster on a large corpus, and may miss a hit.", "--approximate"),
    ] = None
    passage_tokens: Annotated[
        int | None, _option("Tokens in a passage of a long document; else as many as the model reads.")
    ] = None
    query_prompt: Annotated[str | None, _option("Put before each query, in place of the model's own.")] = None
    document_prompt: Annotated[str | None, _option("Put before each document, likewise.")] = None


@dataclass(frozen=True, kw_only=True)
class SearchOptions(CorpusOptions):
    top_k: Annotated[int | None, _option("Hits for each query; 10.")] = None
    query_text: Annotated[str | None, _option("The column of --queries that holds the text.")] = None


@command
def search(
    *,
    model: Annotated[
        str, typer.Argument(help="A sentence model's id or folder, a run folder, or an export.")
    ],
    corpus: Annotated[Path, typer.Option(help="The documents: a table, JSON lines, or a text a line.")],
    query: Annotated[str | None, typer.Option(help="One query; its JSON line is printed.")] = None,
    queries: Annotated[Path | None, typer.Option(help="A file of queries; it needs --output.")] = None,
    output: Annotated[
        Path | None, typer.Option(help="A new file: a JSON line a query, or a table with a row a hit.")
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            help="jsonl, csv, tsv, xlsx or parquet.", show_default="the ending of --output, or jsonl"
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing output file.")] = False,
    options: SearchOptions,
    reading: TableOptions,
    loading: RunningOptions,
) -> Outcome:
    """Find the documents nearest in meaning to a query. Their vectors are kept in the cache."""
    import wenxin_x
    from wenxin_x._support.files import strict_json
    from wenxin_x.errors import printable

    if (query is None) == (queries is None):
        raise wenxin_x.ConfigError(
            "A search needs either one query or a file of them.\nFix: give --query TEXT or --queries FILE."
        )
    if queries is not None and output is None:
        raise wenxin_x.ConfigError("The hits of --queries go to a file.\nFix: name it with --output.")
    found = wenxin_x.load(model, **loading.given()).search(
        query,
        corpus,
        queries=queries,
        output=output,
        format=format,
        overwrite=overwrite,
        **options.given(),
        **reading.given(),
    )
    if output is None:
        line = strict_json(found, ensure_ascii=False)
        # What a terminal would obey, or a reader would break the line at, is escaped in JSON's own way.
        is_plain = printable(line) == line and len(line.splitlines()) == 1
        return Outcome(found, line if is_plain else strict_json(found))
    asked = "1 query" if found["queries"] == 1 else f"{found['queries']:,} queries"
    lines = [
        f"Wrote the hits of {asked} to {output}{flagged(found, 'queries')}.",
        "Documents: {documents:,}. Passages: {passages:,}. Newly encoded: {encoded:,}.".format(**found),
    ]
    return Outcome({**found, "output": str(output)}, "\n".join(lines))
