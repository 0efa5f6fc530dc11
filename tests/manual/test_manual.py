"""The README and docs/ say what is true: examples run, commands parse, and links lead somewhere.

The programs of export.md and migration.md run beside the tests of those features.
"""

import configparser
import json
import re
import shlex
import subprocess
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
import typer

from tests.manual.pages import PAGES, ROOT, all_blocks, blocks, commands, job_table
from tests.support import cli, read_lines
from wenxin_x_cli.app import app


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    """The files that the examples speak of."""
    monkeypatch.chdir(tmp_path)
    moods = [("好", "很好吃", "billing"), ("差", "太咸了", "delivery")] * 20
    rows = [f"{text}{n},{mood},{text}{n},{n % 2},{queue}" for n, (mood, text, queue) in enumerate(moods)]
    table = "\n".join(["review,mood,body,stars,queue", *rows, ""])
    Path("exports").mkdir()
    for name in ("reviews.csv", "new-reviews.csv", "exports/tickets-2024.csv", "exports/tickets-2025.csv"):
        Path(name).write_text(table, "utf-8")


@pytest.mark.parametrize("page", sorted(PAGES))
def test_commands_use_options_that_exist(page):
    for arguments in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        assert not command.make_context("wenxin-x", arguments).args


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_to_a_page_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/datasets.md",
        "docs/own-data.md",
        "docs/cache.md",
        pytest.param("docs/training.md", marks=pytest.mark.paddle),
        pytest.param("docs/api.md", marks=pytest.mark.paddle),
        pytest.param("docs/calibration.md", marks=pytest.mark.paddle),
        pytest.param("docs/updating.md", marks=pytest.mark.paddle),
        pytest.param("docs/extending.md", marks=pytest.mark.paddle),
    ],
)
def test_python_examples_run(page, users_files):
    if page == "README.md":  # which trains on the sample first
        assert cli("prepare", "--task", "cola", "--data", "sample").exit_code == 0
    programs = [code for code in blocks(page, "python") if "import MindDataset" not in code]
    assert programs
    exec("\n".join(programs), {"__name__": "example"})


@pytest.mark.paddle
def test_the_readme_takes_a_table_to_an_export(users_files):
    own_data = [each for each in commands("README.md") if "cola" not in each]
    assert [each[0] for each in own_data] == ["check", "train", "predict", "export"]
    for arguments in own_data:
        result = cli(*arguments)
        assert result.exit_code == 0, result.stderr
    assert [line["label"] for line in read_lines(Path("predictions.jsonl"))] == ["好", "差"] * 20
    assert Path("run/report.html").is_file()
    assert Path("shipped/model.onnx").is_file()


@pytest.mark.paddle
@pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")
def test_the_tutorial_runs_from_top_to_bottom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names, printed = "docs/tutorial.md", {"__name__": "example"}, {}
    for language, code in all_blocks(page):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "bash" else ():
            program, *arguments = shlex.split(line)
            if program == "wenxin-x":
                result = cli(*arguments)
                assert result.exit_code == 0, result.stderr
                printed[arguments[0]] = result.stdout
            elif program != "pip":
                subprocess.run(line, shell=True, check=True)
    assert list(printed) == ["check", "train", "evaluate", "predict", "export"]

    table, audit = blocks(page, "text")
    assert set(table.splitlines()) < set(Path("reviews.csv").read_text("utf-8").splitlines())
    assert printed["check"].split()[: len(audit.split())] == audit.split()
    report = Path("run/report.html").read_text("utf-8")
    for section in ("Scores", "Training", "Confusion matrix", "The most confident mistakes"):
        assert f"| {section} |" in PAGES[page].read_text("utf-8")
        assert f">{section}</h2>" in report
    shown = [json.loads(line) for line in blocks(page, "json")[0].splitlines()]
    for found in (read_lines(Path("predictions.jsonl")), names["answers"]):
        assert [(list(each), each["label"]) for each in found] == [
            (list(each), each["label"]) for each in shown
        ]


def test_the_readmes_list_every_page():
    translated = [page.replace(".zh", "") for page in PAGES if page.startswith("docs/") and ".zh" in page]
    for readme, other_language in (("README.md", ()), ("README.zh.md", translated)):
        linked = re.findall(r"\]\((docs/.*?\.md)\)", PAGES[readme].read_text("utf-8"))
        assert {*linked, *other_language} == {page for page in PAGES if page.startswith("docs/")}


def test_the_architecture_page_has_the_enforced_layers():
    linter = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]
    [layers] = [each["layers"] for each in linter["contracts"] if "containers" in each]
    table = PAGES["docs/architecture.md"].read_text("utf-8").partition("| Package | Job |")[2]
    rows = table.partition("\n\n")[0].splitlines()[2:]
    assert [" | ".join(re.findall(r"`(\w+)", row.split("|")[1])) for row in rows] == layers


def test_the_two_readmes_have_the_same_examples():
    assert blocks("README.zh.md", "bash", "python") == blocks("README.md", "bash", "python")
    assert job_table("README.zh.md") == job_table("README.md")


def test_every_public_name_is_on_the_api_page():
    sections = re.findall(
        r"^## `(.*?)`\n(.*?)(?=^## |\Z)", PAGES["docs/api.md"].read_text("utf-8"), re.S | re.M
    )
    assert len(sections) == 7
    for module, text in sections:
        for name in import_module(module).__all__:
            assert hasattr(import_module(module), name)
            assert re.search(rf"`{name}[`(]", text), f"{module}.{name}"


def test_the_workflow_runs_the_tox_matrix():
    settings = configparser.ConfigParser()
    settings.read(ROOT / "tox.ini")
    matrix = settings["tox"]["labels"].partition("=")[2]
    spelled_out = re.sub(
        r"py\{(.*?)\}(-\w+)", lambda found: ", ".join(f"py{v}{found[2]}" for v in found[1].split(",")), matrix
    )
    workflow = (ROOT / ".github/workflows/tests.yml").read_text()
    assert re.findall(r"^ {10}- (\S+)$", workflow, re.MULTILINE) == spelled_out.strip().split(", ")
