"""augment."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wenxin_x_cli.output import Outcome, command


def _weight(text: str, default: str, *names: str) -> Any:
    return typer.Option(*names, help=text, show_default=default, rich_help_panel="Weights of the strategies")


def _data(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, show_default=False, rich_help_panel="Data")


@command
def augment(
    input: Annotated[Path, typer.Option(help="A table, a text a line, or a folder of Wenxin's data files.")],
    output: Annotated[Path, typer.Option(help="A new file in the same layout; for a folder, a folder.")],
    times: Annotated[int, typer.Option("--times", "--aug_times", "-n", help="Variants of each row.")] = 4,
    keep_rows: Annotated[
        bool | None,
        typer.Option(
            "--keep-rows/--no-keep-rows",
            help="Write each row before its variants.",
            show_default="on for a folder",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same output.")] = 42,
    unk: Annotated[float | None, _weight("Mask spans.", "1", "--unk", "-u")] = None,
    truncate: Annotated[float | None, _weight("Delete spans.", "1", "--truncate", "-t")] = None,
    pos_replace: Annotated[
        float | None,
        _weight("Swap in words of the same part of speech.", "0", "--pos-replace", "--pos_replace", "-r"),
    ] = None,
    w2v_replace: Annotated[
        float | None,
        _weight(
            "Swap in words with near vectors.", "1 with --vectors", "--w2v-replace", "--w2v_replace", "-w"
        ),
    ] = None,
    vectors: Annotated[Path | None, typer.Option(help="Word vectors, as word2vec or GloVe text.")] = None,
    unk_token: Annotated[
        str | None, typer.Option("--unk-token", "--unk_token", help="The mask.", show_default="U+1F604")
    ] = None,
    text: Annotated[
        str | None,
        _data("The column to vary: a name, or numbers such as 1,2.", "--text", "--column_number", "-c"),
    ] = None,
    text_pair: Annotated[str | None, _data("A second column to vary.")] = None,
    encoding: Annotated[str | None, _data("The input's encoding; the output is UTF-8.")] = None,
    header: Annotated[
        bool | None, _data("Whether the first row names the columns.", "--header/--no-header")
    ] = None,
    delimiter: Annotated[str | None, _data("What separates the columns.")] = None,
    sheet: Annotated[str | None, _data("A workbook's sheet, by name or by number from 1.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace existing output files.")] = False,
) -> Outcome:
    """Write variants of each row, with its texts masked, shortened or reworded."""
    given = {name: value for name, value in locals().items() if value is not None}
    import wenxin_x

    done = wenxin_x.augment(**given)
    kept = ", and the rows themselves," if done["kept"] else ""
    summary = f"Wrote {done['variants']:,} variants of {done['rows']:,} rows{kept} to {output}."
    if done["unchanged"]:
        summary += (
            f" {done['unchanged']:,} equal their row, whose text is too short or has no word to replace."
        )
    return Outcome({**done, "output": str(output)}, summary)
