import ast
import os
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import wenxin_x
from tests.training.tiny_models import tiny_encoder
from wenxin_x.comparison import trial
from wenxin_x.comparison.trial import start_helper


@pytest.fixture(scope="session")
def faults_folder(tmp_path_factory):
    """Holds a package that offers each class of planted_faults.py as the back end mindspore-CLASS."""
    folder = tmp_path_factory.mktemp("faults")
    source = Path(shutil.copy(Path(__file__).with_name("planted_faults.py"), folder))
    names = [node.name for node in ast.parse(source.read_text()).body if isinstance(node, ast.ClassDef)]
    (info := folder / "planted_faults-0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: planted-faults\nVersion: 0\n")
    entries = [f"mindspore-{name} = planted_faults:{name}" for name in names]
    (info / "entry_points.txt").write_text("\n".join(["[wenxin_x.backends]", *entries]))
    return folder


@pytest.fixture
def faults(faults_folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(faults_folder), prepend=os.pathsep)


@pytest.fixture(scope="session")
def kept_worker():
    """Like `start_helper`, but each framework's process serves every test, since starting one is slow."""
    workers = {}
    with ExitStack() as processes:

        @contextmanager
        def start(side):
            framework = side.backend.partition("-")[0]
            if framework not in workers or workers[framework].popen.poll() is not None:
                workers[framework] = processes.enter_context(start_helper(side))
            yield workers[framework]

        yield start


@pytest.fixture
def shared_processes(faults, kept_worker, monkeypatch):
    monkeypatch.setattr(trial, "start_helper", kept_worker)


@pytest.fixture
def compare(shared_processes, tmp_path):
    def run(task, model, data="sample", **options):
        if isinstance(model, str):
            options.setdefault("tokenizer", "raw")
        usual = {"output": tmp_path / "out", "batch_size": 8, "device": "cpu", "progress": False}
        return wenxin_x.compare(data, task=task, model=model, **usual | options)

    return run


@pytest.fixture(scope="session")
def ernie(tmp_path_factory):
    """It has a task embedding, and small weights, so that its first norm sees a low variance."""
    folder = tmp_path_factory.mktemp("ernie")
    return tiny_encoder(folder, model_type="ernie", use_task_id=True, initializer_range=0.02)
