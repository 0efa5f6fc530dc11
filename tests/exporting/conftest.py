import pytest

import wenxin_x
from tests.training.tiny_models import tiny_encoder, tiny_t5

REVIEWS = [("太差了，不会再来", "差"), ("还行，一般般", "中"), ("非常好吃，推荐", "好")]


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    return {
        "bert": tiny_encoder(tmp_path_factory.mktemp("bert")),
        "t5": tiny_t5(tmp_path_factory.mktemp("t5")),
    }


@pytest.fixture(scope="session")
def reviews(tmp_path_factory, backend_name):
    """A run with the labels 差, 中 and 好, whose cache entry no test can see."""
    folder = tmp_path_factory.mktemp("reviews")
    (folder / "reviews.tsv").write_text(
        "text\tlabel\n" + "".join(f"{text}{n}\t{label}\n" for n in range(20) for text, label in REVIEWS),
        "utf-8",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WENXIN_X_CACHE", str(folder / "cache"))
        return wenxin_x.train(
            folder / "reviews.tsv",
            task="classification",
            model="cnn",
            tokenizer="cn-char",
            labels=["差", "中", "好"],
            max_length=12,
            max_steps=10,
            eval_every=10,
            backend=backend_name,
            output=folder / "run",
            progress=False,
        ).path
