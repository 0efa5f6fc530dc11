"""suspects."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wenxin_x_cli.options import BackendOptions, DataOptions, RecipeOptions
from wenxin_x_cli.output import Outcome, command, table

_ROWS_SHOWN = 10
_CHARACTERS = 50


@command
def suspects(
    data: DataOptions,
    settings: RecipeOptions,
    runtime: BackendOptions,
    output: Annotated[Path, typer.Option(help="A new file. An .xlsx is the easiest to correct.")],
    format: Annotated[
        str | None,
        typer.Option(help="jsonl, csv, tsv or xlsx.", show_default="the ending of --output, or jsonl"),
    ] = None,
    top: Annotated[
        int | None, typer.Option(help="List this many rows.", show_default="those with another suggestion")
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(help="Each is judged by a model of the others.", show_default="10; 5 with --fine-tune"),
    ] = None,
    fine_tune: Annotated[
        bool, typer.Option("--fine-tune", help="Train --model on each fold, with the training options.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Continue --fine-tune after a kill.")] = False,
    precision: Annotated[
        str | None, typer.Option(help="As in predict, or with --fine-tune in train.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="With --fine-tune, processes that share a batch.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing output file.")] = False,
) -> Outcome:
    """Rank the rows whose label is probably wrong, in a table for --corrections."""
    own = {name: value for name, value in locals().items() if name not in ("data", "settings", "runtime")}
    import wenxin_x

    found = wenxin_x.suspects(**data.given(), **settings.parsed(), **runtime.given(), **own)
    sections = [
        f"Without having seen them, the model agrees with {found['agreement']:.1%} of "
        f"{found['examples']:,} rows.",
        _first_rows(found["suspects"]),
        _confused(found["confused"]),
        f"Wrote {len(found['suspects']):,} suspects to {output}"
        + f", and below them your {found['reviewed']:,} earlier corrections" * bool(found["reviewed"])
        + ".\nUnder `correction`, give a row its right label, or (accept), (keep) or (drop). Then add "
        "--corrections with this file to any command that reads the data. Other rows stay as they are.",
    ]
    return Outcome({**found, "output": str(output)}, "\n\n".join(filter(None, sections)))


def _first_rows(records: list[dict[str, Any]]) -> str:
    def cells(record: dict[str, Any]) -> list[str]:
        text, labels = record["text"], [record["label"], record["suggested"]]
        if "words" in record:
            disputed = [each for each in zip(record["words"], *labels, strict=True) if each[1] != each[2]]
            text, *labels = (" ".join(each[part] for each in disputed) for part in range(3))
        shown = [each if isinstance(each, str) else ", ".join(each) or "(none)" for each in (*labels, text)]
        short = [each[:_CHARACTERS] + "..." * (len(each) > _CHARACTERS) for each in shown]
        return [record["line"], f"{record['score']:.4f}", *short]

    rows = list(map(cells, records[:_ROWS_SHOWN]))
    return table(["line", "score", "label", "suggested", "text"], rows) if rows else ""


def _confused(pairs: list[dict[str, Any]]) -> str:
    rows = [[*pair["labels"], *(f"{count:,}" for count in pair["counts"])] for pair in pairs[:_ROWS_SHOWN]]
    header = ["label", "taken for", "times", "the other way"]
    return f"The labels that are most confused:\n{table(header, rows)}" if rows else ""
