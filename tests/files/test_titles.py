"""Titles above a header of unknown names, and cells that have no value."""

import openpyxl
import pytest

from tests.files.reading import labelled
from tests.files.workbooks import xlsx
from wenxin_x.errors import DataError, WenxinXWarning

HEADER = ["留言内容", "态度"]
BODY = [(f"第{number}条", ("满意", "不满")[number % 2]) for number in range(12)]


@pytest.fixture(params=["xlsx", "csv"])
def table(request, tmp_path, write):
    def saved(*top):
        if request.param == "xlsx":
            return xlsx(tmp_path / "a.xlsx", data=[*top, *BODY])
        return write("a.csv", "".join(",".join(row) + "\n" for row in [*top, *BODY]))

    return saved


@pytest.mark.parametrize("beside", ["", "2025年6月"])
@pytest.mark.parametrize("options", [{"text": 1, "label": 2}, {"header": True}])
def test_a_title_above_unknown_names_is_skipped(table, beside, options):
    assert labelled("classification", table(["留言汇总", beside], HEADER), **options) == BODY


@pytest.mark.parametrize("beside", ["", "2025年6月", "客服部"])
def test_a_title_and_its_header_never_become_classes(table, beside):
    path = table(["留言汇总", beside], HEADER)
    with pytest.raises(DataError, match=r"(?s):2: .*below a title.*Fix: .*--text '留言内容' --label '态度'"):
        labelled("classification", path)
    assert labelled("classification", path, text="留言内容", label="态度") == BODY


@pytest.mark.parametrize("options", [{}, {"text": "留言"}])
def test_an_error_about_columns_shows_the_header_and_not_the_title(tmp_path, options):
    body = [[number, *row, "小王"] for number, row in enumerate(BODY)]
    path = xlsx(tmp_path / "a.xlsx", data=[["留言汇总"], [], ["编号", *HEADER, "处理人"], *body])
    with pytest.raises(DataError, match=r"a.xlsx:3: .*'编号', '留言内容', '态度', '处理人'"):
        labelled("classification", path, **options)


def test_a_rare_label_below_the_header_is_not_taken_for_the_header(table):
    path = table(HEADER, ["还行", "一般"])
    with pytest.raises(DataError, match="If line 1 is the header, add --header"):
        labelled("classification", path, text=1, label=2)
    assert labelled("classification", path, header=True) == [("还行", "一般"), *BODY]


def test_error_cells_and_unsaved_formulas_of_the_chosen_sheet_are_counted(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["#REF!"])
    sheet = book.create_sheet("data")
    for row in [["text", "labels"], ["a", "x"], ["b", "#N/A"], ["c", "=B2"]]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.warns(WenxinXWarning, match="read as empty: 2, starting at B3"):
        labelled("multilabel", tmp_path / "a.xlsx", sheet="data")
