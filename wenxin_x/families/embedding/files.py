"""Turns a table's rows into examples of four kinds.

| kind            | text_pair  | text_negative  | target                                       |
|-----------------|------------|----------------|----------------------------------------------|
| a pair          | its answer |                | True                                         |
| with negatives  | its answer | a wrong one    | True; or in its place, a tuple of wrong ones |
| a scored pair   | the second |                | a float                                      |
| a labelled text |            |                | a string                                     |
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wenxin_x.data.examples import Example, Rejected, Target
from wenxin_x.data.formats.options import Items, Notes, ReadOptions, Rows, name_key, shown
from wenxin_x.data.formats.values import (
    RowFault,
    as_id,
    as_label,
    as_list,
    as_text,
    checked_text,
    first_labels,
)
from wenxin_x.data.layouts.base import first_of
from wenxin_x.data.task import FAMILIES

_PASSAGES = "passage context document doc paragraph"
_SCORES = "score label similarity relevance is_duplicate gold_label rating target 分数 相似度 标签"
COLUMNS = {
    "text": "query question anchor sentence1 text_a text1 question1 premise text sentence content review "
    f"{_PASSAGES} 问题 查询 句子1 文本1 文本 句子 内容",
    "text_pair": f"positive pos positives positive_passages positive_ctxs {_PASSAGES} answer response "
    "sentence2 text_b text2 question2 hypothesis text_pair sentence text 答案 回答 段落 文档 句子2 文本2",
    "text_negative": "negative neg negatives hard_negative hard_negatives negative_passages "
    "hard_negative_ctxs negative_ctxs text_negative text_c 负例",
    "label": f"{_SCORES} labels category class intent topic 类别 分类 意图",
}
_VERDICTS = {
    **dict.fromkeys(("true", "yes", "entailment", "duplicate", "relevant", "match", "是", "相似"), 1.0),
    **dict.fromkeys(("false", "no", "contradiction", "notentailment", "notduplicate", "irrelevant"), 0.0),
    **dict.fromkeys(("nomatch", "否", "不相似"), 0.0),
    "neutral": 0.5,
}


def settle_columns(found: dict[str, int], names: Sequence[str], options: ReadOptions) -> None:
    """Beside two texts, a column of categories is no score; nor do triples have one."""
    if "text_pair" not in found:
        found.pop("text_negative", None)
        return
    if "label" not in found:
        return
    if "label" in options.columns:
        if "text_pair" not in options.columns and not _is_score_name(names, found["label"]):
            del found["text_pair"]  # the user wants the texts grouped by that label
        if "text_negative" not in options.columns:
            found.pop("text_negative", None)
    elif "text_negative" in found or not _is_score_name(names, found["label"]):
        del found["label"]


def _is_score_name(names: Sequence[str], position: int) -> bool:
    categories = set(COLUMNS["label"].split()) - set(_SCORES.split())
    return position >= len(names) or name_key(names[position]) not in categories


def read_examples(rows: Rows, options: ReadOptions, file: str, notes: Notes) -> Items:
    labels, rows = first_labels(rows)
    # A column called "label" may hold a pair's topic.
    scored = bool(labels) and ("label" in options.columns or any(_is_score(each, options) for each in labels))
    for row in rows:
        if isinstance(row, Rejected):
            yield row
            continue
        line, (text, second, negative, label, key, _) = row
        try:
            first = Example(
                checked_text(text, "text", options, file, line), file=file, line=line, id=as_id(key)
            )
            if second is None:
                yield first._replace(target=_label(label, options))
                continue
            if label is not None and not scored:
                notes["labels of pairs ignored, as they are no scores"] += 1
            score = _score(label, options) if scored and options.purpose != "predict" else None
            yield from list(_pairs(first, second, negative, score, options))  # all of a row, or none
        except RowFault as fault:
            yield fault.at(file, line)


def _label(cell: Any, options: ReadOptions) -> Target:
    label = None if options.purpose == "predict" else as_label(cell, options)
    if label is None and options.needs_labels:
        raise RowFault("the label is empty", "fill it in, or remove the row.")
    return label and label.strip()


def _is_score(cell: Any, options: ReadOptions) -> bool:
    try:
        return _score(cell, options) is not None
    except RowFault:
        return False


def _score(cell: Any, options: ReadOptions) -> Target:
    verdict = _VERDICTS.get(name_key(as_text(cell, "score")))
    score = FAMILIES["regression"].read_target(cell, options) if verdict is None else verdict
    if score is None:
        raise RowFault("the score is empty", "fill it in, or remove the row.")
    return score


def _pairs(
    first: Example, second: Any, negative: Any, score: Target, options: ReadOptions
) -> Iterator[Example]:
    """A row with several right answers gives an example for each."""

    def checked(cell: Any, what: str) -> str:
        return checked_text(_passage(cell), what, options, first.file, first.line)

    answers = [second] if (listed := _listed(second)) is None else listed
    if options.purpose == "predict":
        yield first._replace(text_pair=checked(next(iter(answers), ""), "second text"))
        return
    if not answers:
        raise RowFault("this query has no right answer", "add one, or remove the row.", expected=True)
    target = True if score is None else score
    if score is None and (wrong := _listed(negative)) is not None:
        target = tuple(checked(each, "negative") for each in wrong if as_text(_passage(each)).strip()) or True
    elif score is None and negative is not None:  # some rows may have none
        filled = as_text(_passage(negative), "negative").strip()
        first = first._replace(text_negative=checked(negative, "negative") if filled else "")
    for answer in answers:
        yield first._replace(target=target, text_pair=checked(answer, "second text"))


def _listed(cell: Any) -> list[Any] | None:
    """A text such as "[1] See below" is not a list; only quoted items or objects make a cell one."""
    if isinstance(cell, str) and not cell.startswith(("['", '["', "[{", "[]")):
        return None
    return as_list(cell)


def _passage(item: Any) -> Any:
    """DPR and its followers give a passage as an object with a title."""
    if not isinstance(item, Mapping):
        return item
    if (text := first_of(item, "text", "passage", "contents", "content")) is None:
        raise RowFault(f"the passage {shown(item)} has no text", 'give it a field "text".')
    return " ".join(filter(None, (as_text(item.get("title"), "title"), as_text(text, "passage"))))


def negatives_of(example: Example) -> list[str]:
    listed = example.target if isinstance(example.target, tuple) else ()
    return [str(each) for each in (example.text_negative, *listed) if each]
