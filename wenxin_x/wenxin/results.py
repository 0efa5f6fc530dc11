"""A model's result for each row of a reader, and the lines that result files make of them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datasets_cache.publishing import published
from wenxin_x.data.rows import Encoded
from wenxin_x.families.base import Prediction
from wenxin_x.inference.predictor import Predictor
from wenxin_x.wenxin.design import Design, HeadDesign
from wenxin_x.wenxin.readers import BasicDataSetReader, Row
from wenxin_x.wenxin.splits import as_example, model_rows
from wenxin_x.wenxin.tally import Tally


class Result(NamedTuple):
    cells: Row
    prediction: Prediction


def read_texts(design: Design, reader: BasicDataSetReader) -> list[str]:
    """Return the texts that the model reads; a joined pair is two."""
    return reader.texts if design.specials == 3 else design.texts


def results(
    predictor: Predictor, design: Design, reader: BasicDataSetReader, tally: Tally
) -> Iterator[Result]:
    """Stream every row, blank ones too. Only the texts are read, so a label's cell may hold anything."""
    texts = read_texts(design, reader)
    for file, lines, cells, columns in reader.for_prediction(texts).chunks(tally):
        name, rows = str(reader.files[file]), model_rows(design, columns, design.texts)
        design.check(rows, [f"{name}:{line}" for line in lines].__getitem__)
        examples = [as_example(row, texts, name, line) for row, line in zip(cells, lines, strict=True)]
        for row, prediction in zip(cells, predictor.run(Encoded(examples, rows)).predictions, strict=True):
            yield Result(row, prediction)


def _cell(head: HeadDesign, output: list[Any], *, trim: bool) -> str:
    if head.writes_text:
        return "\t".join(head.names[index] for index in output)
    return str(output[1:-1] if head.by_token and trim else output)


def wenxin_lines(found: Iterable[Result], design: Design, *, trim: bool) -> Iterator[str]:
    """A line starts with all of the row's columns; a tagger's with the first, and a generator's with none."""
    first = design.heads[0]
    echoed = 0 if first.writes_text else 1 if first.by_token else None
    for cells, prediction in found:
        outputs = prediction["outputs"]
        answers = (_cell(head, output, trim=trim) for head, output in zip(design.heads, outputs, strict=True))
        yield "\t".join([*list(cells.values())[:echoed], *answers]) + "\n"


def senta_lines(found: Iterable[Result], design: Design, tags: Sequence[str] = ()) -> Iterator[str]:
    """The row's number, then the class and the probabilities, or the tags, which `tags` may rename."""

    def answer(head: HeadDesign, output: list[Any]) -> str:
        if head.by_token:
            names = tags if tags and head is design.heads[0] else head.labels
            return " ".join(names[tag] for tag in output[1:-1])
        return ("" if head.writes_text else f"{np.argmax(output)}\t") + _cell(head, output, trim=False)

    for number, (_, prediction) in enumerate(found):
        yield "\t".join([str(number), *map(answer, design.heads, prediction["outputs"])]) + "\n"


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with published(path.resolve()) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(lines)
