"""Each page's commands and programs run as printed, on generated files and tiny models."""

import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import wenxin_x
from tests.manual import workplace
from tests.manual.pages import PAGES, all_blocks, job_table, shell_lines
from tests.serving.servers import Client, free_port, until
from tests.support import cli

pytestmark = [pytest.mark.paddle, pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")]

# Their examples need more than this folder has. The tests of their features run the same commands.
TESTED_ELSEWHERE = {
    "backends": "every framework",
    "cache": "MindSpore",
    "compare": "two frameworks",
    "downloads": "other hubs",
    "extending": "the example plug-ins",
    "fleet": "four cards",
    "gpu": "a card",
    "migration": "Wenxin's configs",
    "migration-tasks": "Wenxin's configs",
    "migration-trained": "Wenxin's saves",
    "tasks": "DuReader",
    "tutorial": "the files that it writes",
}
# Their programs have tests of their own, in test_manual.py or beside the feature, or need PEFT.
ONLY_COMMANDS = {"datasets", "export", "lora", "own-data", "serving", "training"}
EARLIER_RUNS = {"calibration": "run", "serving": "run", "export": "runs/reviews-1", "int8": "runs/reviews-1"}
EARLIER_RUNS |= {"updating": "runs/may"}
RUN_HERE = sorted(
    name
    for page in PAGES
    if page.startswith("docs/")
    and (name := Path(page).name.partition(".")[0]) not in TESTED_ELSEWHERE
    and any(language in ("bash", "sh") and "wenxin-x " in code for language, code in all_blocks(page))
)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    workplace.write_models(folder := tmp_path_factory.mktemp("models"))
    return folder


@pytest.fixture
def reader(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for each in models.iterdir():
        Path(each.name).symlink_to(each)
    workplace.write_files()
    with ExitStack() as servers:
        yield Reader(servers)


@contextmanager
def server(arguments):
    port = free_port()
    command = [sys.executable, "-m", "wenxin_x_cli", *arguments, "--port", str(port)]
    with subprocess.Popen(command) as process, Client(port) as client:
        try:
            until(lambda: process.poll() is not None or client.health() == 200)
            assert process.poll() is None, arguments
            yield port
        finally:
            process.terminate()


class Reader:
    """Types what a page says, apart from installing, and takes the sample in place of a download."""

    def __init__(self, servers):
        self.servers, self.port = servers, None

    def type(self, program, *arguments):
        if program == "curl":
            arguments = [each.replace(":8000/", f":{self.port}/") for each in arguments]
            subprocess.run(["curl", "--fail", "--silent", "--noproxy", "*", *arguments], check=True)
        elif program != "wenxin-x":
            assert program in ("pip", "docker", "tensorboard")
        elif arguments[0] == "serve":
            self.port = self.servers.enter_context(server(arguments))
        else:
            self._run(list(arguments))

    def _run(self, arguments):
        if "--task" in arguments and "--data" not in arguments:
            arguments += ["--data", "sample", "--max-steps", "2"]
        output = Path(arguments[arguments.index("--output") + 1]) if "--output" in arguments else None
        if output and output.is_dir():  # an alternative to an earlier example
            shutil.rmtree(output)
        elif output:
            output.unlink(missing_ok=True)
        result = cli(*arguments)
        assert result.exit_code == 0, (arguments, result.stderr)
        assert not output or output.exists()


def train_earlier_run(folder):
    wenxin_x.train("reviews.csv", task="classification", output=folder)


@pytest.mark.parametrize("name", RUN_HERE)
def test_a_page_runs_from_top_to_bottom(name, reader):
    workplace.adapt_to(name)
    if name in EARLIER_RUNS:
        train_earlier_run(EARLIER_RUNS[name])
    names = {"__name__": "example"}
    for language, code in all_blocks(f"docs/{name}.md"):
        if language == "python" and name not in ONLY_COMMANDS:
            exec(code, names)
        for words in shell_lines(code) if language in ("bash", "sh") else ():
            reader.type(*words)


def test_the_readmes_jobs_run(reader):
    train_earlier_run("run")
    jobs = job_table("README.md")
    assert len(jobs) > 10
    for arguments in jobs:
        reader.type("wenxin-x", *arguments)
