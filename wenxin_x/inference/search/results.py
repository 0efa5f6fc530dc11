"""Writes a search's results: a JSON line a query, or a table with a row for each hit."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from wenxin_x.data.examples import Example
from wenxin_x.inference.search.corpus import Result
from wenxin_x.inference.workbook import write_workbook
from wenxin_x.inference.writers import Row, write_csv, write_json_lines, write_tsv

_COLUMNS = ("query_row", "query_id", "query", "rank", "row", "id", "score", "text", "start", "end")


def write_results(path: Path, format: str, answers: Iterable[tuple[Example, Result]]) -> None:
    if format == "jsonl":
        write_json_lines(path, (result for _, result in answers))
    elif format == "parquet":
        import pyarrow as pa

        from wenxin_x.inference.parquet import write_parquet

        whole, text = pa.int64(), pa.string()
        types = [whole, text, text, whole, whole, text, pa.float64(), text, whole, whole]
        write_parquet(path, _COLUMNS, _rows(answers), own_types=types)
    elif format == "xlsx":
        write_workbook(path, _COLUMNS, _rows(answers), sheet_name="hits")
    else:
        (write_csv if format == "csv" else write_tsv)(path, _COLUMNS, _rows(answers))


def _rows(answers: Iterable[tuple[Example, Result]]) -> Iterator[Row]:
    """`text` is the passage alone. A query without hits keeps one row."""
    for number, (query, result) in enumerate(answers):
        asked = [number, query.id, query.text]
        if not result["hits"]:
            yield asked + [None] * (len(_COLUMNS) - len(asked))
        for rank, hit in enumerate(result["hits"], 1):
            passage = hit.get("passage", hit)
            place = [passage.get("start"), passage.get("end")]
            yield [*asked, rank, hit["row"], hit["id"], hit["score"], passage["text"], *place]
