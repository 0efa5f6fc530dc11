import datetime
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.files.reading import labelled, rows, sources
from tests.files.workbooks import ods, xlsx
from tests.support import cli_json
from wenxin_x.data.task import TaskInfo
from wenxin_x.dataset.inputs import read_inputs
from wenxin_x.errors import DataError

TABLE = [["评论汇总"], [], ["id", "文本", "标签"], ["007", "很好", 1], [8, 2024, 0], [], ["9", "a,b", 2.5]]
SHORT = [["text", "label"], ["other", "x"]]


@pytest.mark.parametrize(
    ("name", "save"), [("a.xlsx", xlsx), ("a.XLSM", xlsx), ("a.xls", xlsx), ("a.ods", ods)]
)
def test_a_spreadsheet_reads_as_the_same_table_in_csv(write, tmp_path, name, save):
    same = write("a.csv", '评论汇总,,\n\nid,文本,标签\n007,很好,1\n8,2024,0\n\n9,"a,b",2.5\n')
    found, expected = (
        [example._replace(file="") for example in rows("classification", path)]
        for path in (save(tmp_path / name, empty=[], data=TABLE), same)
    )
    assert found == expected
    assert (found[0].id, found[0].target, found[0].line) == ("007", "1", 4)


def test_a_table_away_from_the_corner_keeps_its_row_and_column_numbers(tmp_path):
    path = xlsx(tmp_path / "a.xlsx", data=[[], [], [None, None, "good", 1], [None, None, "bad", 0]])
    found = rows("classification", path, text=3, label=4)
    assert [(each.line, each.text, each.target) for each in found] == [(3, "good", "1"), (4, "bad", "0")]


def test_dates_truth_values_and_sums_read_as_they_are_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in (["text", "label"], [datetime.date(2024, 2, 1), True], [0.1 + 0.2, 13800138000]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert labelled("classification", tmp_path / "a.xlsx") == [("2024-02-01", "TRUE"), ("0.3", "13800138000")]


def test_sheet_picks_among_sheets_that_hold_data(tmp_path):
    path = xlsx(tmp_path / "a.xlsx", hidden=["menu"], 一月=TABLE, menu=SHORT, 二月=SHORT)
    with pytest.raises(DataError, match=r"'一月', '二月' each hold data.\nFix: .*--sheet"):
        rows("classification", path)
    with pytest.raises(DataError, match=r"no sheet '4'.*'一月', 'menu', '二月'"):
        rows("classification", path, sheet="4")
    assert labelled("classification", path, sheet=3) == [("other", "x")]
    prepare = (
        "prepare",
        "--task",
        "classification",
        "--data",
        path,
        "--tokenizer",
        "raw",
        "--dev-fraction",
        0,
    )
    sizes = [cli_json(*prepare, "--sheet", name)["splits"]["train"]["examples"] for name in ("一月", "二月")]
    assert sizes == [3, 1]


def test_the_only_sheet_with_the_named_column_needs_no_option(tmp_path, caplog):
    tickets = [["汇总"], [], ["问题描述", "类型"], ["没到", "物流"]]
    named = {"text": "问题描述", "label": "类型"}
    path = xlsx(tmp_path / "a.xlsx", 说明=SHORT, 工单=tickets, 其他=SHORT)
    with caplog.at_level("INFO", "wenxin_x"):
        assert labelled("classification", path, **named) == [("没到", "物流")]
    assert caplog.text.count("reading the sheet '工单'") == 1
    trained = TaskInfo(name="classification", family="classification", metrics=(), columns=named)
    assert [each.text for each in read_inputs(path, trained)] == ["没到"]
    months = xlsx(tmp_path / "b.xlsx", 一月=tickets, 说明=SHORT, 二月=tickets)
    for file, columns in ((months, named), (path, {"text": 1, "label": 2}), (path, {"text": "内容"})):
        with pytest.raises(DataError, match="each hold data"):
            rows("classification", file, **columns)


def test_a_folder_of_workbooks_has_splits(write, tmp_path):
    folder = write("data/~$train.xlsx", "Excel's lock file").parent
    write("data/.~lock.dev.ods#", "LibreOffice's")
    xlsx(folder / "train.xlsx", data=TABLE)
    ods(folder / "dev.ods", data=SHORT)
    sizes = {name: len(list(source)) for name, source in sources("classification", folder).items()}
    assert sizes == {"train": 3, "dev": 1}


@pytest.mark.parametrize("kept", [0, 10, 2000, -30])
def test_a_damaged_workbook_is_named(tmp_path, kept):
    path = xlsx(tmp_path / "a.xlsx", data=TABLE)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DataError, match=r"(?s)a.xlsx: not a readable spreadsheet.*Fix: "):
        rows("classification", path)


def as_csv(path, table):
    quoted = (['"' + cell.replace('"', '""') + '"' for cell in cells] for cells in table)
    path.write_bytes("".join(",".join(cells) + "\r\n" for cells in quoted).encode("utf-8-sig"))


def as_tsv(path, table):
    path.write_bytes("".join("\t".join(cells) + "\n" for cells in table).encode())


def as_jsonl(path, table):
    path.write_text("".join(json.dumps(dict(zip(table[0], row, strict=True))) + "\n" for row in table[1:]))


def as_parquet(path, table):
    pq.write_table(pa.table(list(zip(*table[1:], strict=True)), table[0]), path)


WRITERS = {
    "csv": as_csv,
    "tsv": as_tsv,
    "jsonl": as_jsonl,
    "xlsx": lambda path, table: xlsx(path, data=table),
    "parquet": as_parquet,
}
PIECES = [
    "好",
    "a",
    "Zoë",
    " ",
    ",",
    ";",
    '"',
    "'",
    "=1+1",
    "007",
    "1.50",
    "NA",
    "[",
    "\\",
    "<&>",
    "😀",
    "\u2028",
]


@pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")
@pytest.mark.parametrize("ending", WRITERS)
@given(data=st.data())
@settings(
    max_examples=25,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
def test_random_examples_read_back(tmp_path, ending, data):
    pieces = st.sampled_from(PIECES if ending == "tsv" else [*PIECES, "\t", "\n"])
    texts = st.lists(pieces, min_size=1, max_size=6).map("".join).filter(str.strip)
    labels = st.sampled_from(["0", "01", "好评", "card lost", "NA"])
    examples = data.draw(st.lists(st.tuples(texts, texts, texts, labels), min_size=1, max_size=6))
    order = data.draw(st.permutations(range(4)))
    table = [
        [cells[column] for column in order] for cells in [("id", "text_a", "text_b", "label"), *examples]
    ]
    WRITERS[ending](tmp_path / f"a.{ending}", table)
    found = rows("pair", tmp_path / f"a.{ending}")
    assert [(each.id, each.text, each.text_pair, each.target) for each in found] == examples
