"""A field's `embedding`, with `use_reader_emb`."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.wenxin.configs import IDS, TOKENS, bow, predicting, reader, text, write
from wenxin_x import ConfigError
from wenxin_x.wenxin import predict, train

pytestmark = [pytest.mark.paddle, pytest.mark.usefixtures("without_static_models")]

FROM_FILE = {"type": "CustomTokenEmbedding", "emb_params": {"vec_path": "v.txt", "emb_dim": 9}}


def with_embedding(embedding, **keys):
    config = bow(**keys)
    config["dataset_reader"]["train_reader"]["fields"][0]["embedding"] = {"use_reader_emb": True} | embedding
    return config


def table(run):
    return load_file(f"{run.metrics['checkpoint']}/model.safetensors")["encoder.words.table"]


@pytest.mark.parametrize(("used", "width"), [(True, 5), (False, 16)])
def test_a_fresh_table_has_the_fields_width(used, width):
    embedding = {"type": "CustomFluidTokenEmbedding", "emb_dim": 5, "use_reader_emb": used}
    assert table(train(with_embedding(embedding))).shape == (len(TOKENS), width)


def test_vectors_start_the_table_and_are_not_needed_again():
    write("v.txt", ["2 3", "a 1 2 3", "好 4 5 6"])
    config = with_embedding(FROM_FILE)
    run = train(config, learning_rate=1e-4)
    words = table(run)
    assert words[IDS["好"]].tolist() == [4, 5, 6]  # in no text
    assert 0 < np.abs(words[IDS["a"]] - [1, 2, 3]).max() < 1e-3
    assert 0.04 < np.abs(np.delete(words, [IDS["a"], IDS["好"]], 0)).max() < 0.051
    assert not any(path.endswith(".embedding") for path in run.metrics["ignored"])

    Path("v.txt").unlink()
    assert train(config, learning_rate=1e-4, resume=True).metrics == run.metrics
    trainer = {"load_checkpoint": run.metrics["checkpoint"], "output_path": "more"}
    assert table(train(with_embedding(FROM_FILE, epoch=2, trainer=trainer)))[IDS["好"]].tolist() == [4, 5, 6]
    inputs = reader([text(embedding={"use_reader_emb": True} | FROM_FILE)], ["a b"], "new")
    predict(predicting(inputs, run.metrics["inference_model"]))
    assert Path("output/predict_result.txt").read_text().startswith("a b\t")


@pytest.mark.parametrize(
    ("embedding", "message"),
    [
        (FROM_FILE, r"embedding.vec_path: v.txt: cannot be read"),
        ({"type": "CustomTokenEmbedding"}, "embedding.vec_path: this key is required"),
        ({"type": "Other"}, "embedding.type: found"),
    ],
)
def test_a_bad_embedding_is_a_fault_of_the_config(embedding, message):
    with pytest.raises(ConfigError, match=message):
        train(with_embedding(embedding))
