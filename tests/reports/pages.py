"""Reading our pages back."""

import csv

from lxml import html

HOSTILE = (
    "<img src=leak.png onerror=\"document.title='run'\">",
    "</script><script>document.title='run'</script>",
    "</td></table></style><iframe src=leak.html>",
    "\"'><svg onload=document.title='run'>{{7*7}}&lt;",
)


def write_table(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])


def read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


def open_report(run):
    return html.fromstring((run.path / "report.html").read_text(encoding="utf-8"))


def text_of(element):
    return " ".join(element.text_content().split())


def rows_of(page, table):
    return [list(map(text_of, row)) for row in page.xpath(f"//table[@id='{table}']/tbody/tr")]


def mistakes_of(page):
    """Return each mistake's source, texts, expected and predicted items, and its number."""
    return [
        (
            text_of(row[0].find("div/bdi")),
            *([each.text_content() for each in cell.findall("p/bdi")] for cell in row[:3]),
            float(row[3].text),
        )
        for row in page.xpath("//table[@id='mistakes']/tbody/tr")
    ]
