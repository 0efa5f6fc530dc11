import shutil

import pytest

import wenxin_x

REVIEWS = [("太差了，不会再来", "差"), ("还行，一般般", "中"), ("非常好吃，推荐", "好")]


@pytest.fixture(scope="package")
def run(tmp_path_factory):
    """A `bow` classifier that tells REVIEWS apart. It was trained on the columns 评语 and 等级."""
    rows = [{"评语": f"{text}{number}", "等级": label} for number in range(20) for text, label in REVIEWS]
    options = {"text": "评语", "label": "等级", "max_steps": 20, "eval_every": 20, "save_every": 10}
    return train(rows, "classification", tmp_path_factory.mktemp("run"), learning_rate=0.02, **options)


@pytest.fixture(scope="package")
def model(run):
    return wenxin_x.load(run)


@pytest.fixture(scope="package")
def paddle_export(run, tmp_path_factory):
    return wenxin_x.export(run, format="paddle", output=tmp_path_factory.mktemp("export")).path


@pytest.fixture
def copy(tmp_path):
    return lambda folder: shutil.copytree(folder, tmp_path / "copy")


def train(data, task, output, **options):
    options = {"model": "bow", "max_steps": 1, "progress": False, **options}
    if isinstance(options["model"], str):
        options.setdefault("tokenizer", "cn-char")
    return wenxin_x.train(data, task=task, output=output, **options).path
