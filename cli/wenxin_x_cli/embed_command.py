"""embed."""

from pathlib import Path
from typing import Annotated

import typer

from wenxin_x_cli.options import RunningOptions, TableOptions
from wenxin_x_cli.output import Outcome, command, flagged


@command
def embed(
    *,
    model: Annotated[
        str, typer.Argument(help="A sentence model or an encoder, by folder or id; a run; or an export.")
    ],
    source: Annotated[Path, typer.Option("--input", help="A table, or a text a line.")],
    output: Annotated[Path, typer.Option(help="A new .npy, .parquet or .jsonl file; a row for each text.")],
    format: Annotated[
        str | None, typer.Option(help="npy, parquet or jsonl.", show_default="the ending of --output")
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option(
            help="Put before each text: query, document, another of the model's names, or the text itself.",
            show_default="the model's",
        ),
    ] = None,
    loading: RunningOptions,
    reading: TableOptions,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing output file.")] = False,
) -> Outcome:
    """Stream a vector for each text to a file, in input order."""
    import wenxin_x

    counts = wenxin_x.load(model, **loading.given()).embed_file(
        source, output, prompt=prompt, format=format, overwrite=overwrite, **reading.given()
    )
    vectors = f"{counts['examples']:,} vector{'s' * (counts['examples'] != 1)} of {counts['width']:,} values"
    return Outcome(
        {**counts, "output": str(output)}, f"Wrote {vectors} to {output}{flagged(counts, 'inputs')}."
    )
