import random

import pytest

import wenxin_x
from tests.reports.pages import HOSTILE, write_table


@pytest.fixture(scope="session")
def train():
    def run(data, output, task="classification", model="bow", **options):
        if isinstance(model, str):
            options.setdefault("tokenizer", "raw")
        usual = {"max_steps": 4, "batch_size": 16, "learning_rate": 0.02, "progress": False}
        return wenxin_x.train(data, task=task, model=model, output=output, **usual | options)

    return run


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    """Generated Chinese reviews. A fifth of the labels are random, so a model must get some wrong."""
    draw = random.Random(0)
    words = {"好评": "满意 很好 推荐", "差评": "失望 太差 退货", HOSTILE[0]: "一般 还行 凑合"}

    def rows(count, shares):
        for number in range(count):
            [label] = draw.choices(list(words), shares)
            text = " ".join(
                [*draw.choices([*words[label].split(), "东西"], k=3), draw.choice(HOSTILE), str(number)]
            )
            yield text, draw.choice(list(words)) if draw.random() < 0.2 else label

    folder = tmp_path_factory.mktemp("评论 <b>&")
    write_table(folder / "train.csv", [*rows(300, (1, 4, 1)), ("", "好评")])
    write_table(folder / "dev.csv", rows(300, (4, 1, 1)))
    return folder


@pytest.fixture(scope="session")
def reviews_run(train, reviews, tmp_path_factory):
    output = tmp_path_factory.mktemp("runs") / "<i>评论"
    settings = {"max_steps": 30, "eval_every": 10, "save_every": 10}
    return train(reviews, output, skip_bad_rows=True, tensorboard=True, **settings)


@pytest.fixture(scope="session")
def many_labels_run(train, tmp_path_factory):
    """130 generated labels. In dev, the first three are always given a text of the label after them."""
    folder = tmp_path_factory.mktemp("many")
    rows = [(f"词{number}", f"类别{number}") for number in range(130)]
    write_table(folder / "train.csv", rows * 4)
    swapped = [(f"词{number + 1}", f"类别{number}") for number in range(3) for _ in range(9 - number)]
    write_table(folder / "dev.csv", rows + swapped)
    return train(folder, tmp_path_factory.mktemp("runs") / "run", max_steps=40, batch_size=130, dropout=0)
