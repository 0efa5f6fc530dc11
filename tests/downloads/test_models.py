"""Models and tokenizers arrive from the hub, a mirror of it, ModelScope and Baidu."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

import wenxin_x
from tests.support import cli, cli_json
from wenxin_x._support import ernie
from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.data.tokenizers import load_pretrained
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.model_io.stored import StoredModel

NAME = "ernie-3.0-base-zh"
BAIDU = "https://bj.bcebos.com/paddlenlp/models/transformers/ernie_3.0/ernie_3.0_base_zh"
WAYS_OUT = r"\nFix: .*HF_ENDPOINT.*ModelScope.*local model folder"
TOKENS = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", *"很好吃太咸了", "ok", "[UNK]"]
VOCABULARY = "\n".join([*TOKENS, ""]).encode()
CONFIG = {
    **ernie.MODELS[NAME].config,
    **{"vocab_size": len(TOKENS), "max_position_embeddings": 128, "num_hidden_layers": 1},
    **{"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 16},
}


def pdparams(seed=0):
    """As `paddle.save` writes a state: a pickled dict of arrays."""
    tables = {"word": len(TOKENS), "position": 128, "token_type": 4, "task_type": 3}
    shapes = {f"embeddings.{name}_embeddings.weight": (rows, 8) for name, rows in tables.items()}
    block = {f"self_attn.{name}_proj": (8, 8) for name in ("q", "k", "v", "out")}
    block |= {"linear1": (8, 16), "linear2": (16, 8), "norm1": (8,), "norm2": (8,)}
    layers = {f"encoder.layers.0.{name}": shape for name, shape in block.items()}
    for name, shape in {**layers, "embeddings.layer_norm": (8,), "pooler.dense": (8, 8)}.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    draw = np.random.default_rng(seed).standard_normal
    return pickle.dumps({f"ernie.{name}": draw(shape, "float32") for name, shape in shapes.items()}, 4)


def encoded(**files):
    return {f"{name}.json": json.dumps(content).encode() for name, content in files.items()}


CORE = {"vocab.txt": VOCABULARY, "model_state.pdparams": pdparams()}
PADDLE_FORMATS = {
    "current": CORE
    | encoded(
        config=CONFIG | {"paddlenlp_version": None}, tokenizer_config={"tokenizer_class": "ErnieTokenizer"}
    ),
    "older": CORE
    | encoded(
        model_config=CONFIG | {"init_class": "ErnieModel"}, tokenizer_config={"init_class": "ErnieTokenizer"}
    ),
    "bare": CORE | encoded(model_config=CONFIG | {"init_class": "ErnieModel"}),
}


@pytest.fixture
def baidu(site, monkeypatch):
    """Baidu's addresses, with a tiny model in place of the real one. Returns the path of its weights."""
    monkeypatch.setitem(ernie.MODELS, NAME, ernie.MODELS[NAME]._replace(config=CONFIG))
    site.mirror(f"{BAIDU}_vocab.txt", VOCABULARY)
    return site.mirror(f"{BAIDU}.pdparams", pdparams())


@pytest.fixture
def reviews(tmp_path):
    path = tmp_path / "reviews.csv"
    rows = [
        f"{text}{'了' * number},{label}\n"
        for number in range(10)
        for label, text in enumerate(("很好吃", "太咸"))
    ]
    path.write_text("".join(["text,label\n", *rows]), "utf-8")
    return path


def assert_weights_load(model, seed=0):
    stored = StoredModel.open(model).stored["ernie.encoder.layer.0.intermediate.dense.weight"]
    expected = pickle.loads(pdparams(seed))["ernie.encoder.layers.0.linear1.weight"]
    np.testing.assert_array_equal(stored, expected.T)


def assert_loads(model):
    assert load_pretrained(model).ids(["很好 OK?"]).values.tolist() == [4, 5, 10, 11]
    assert_weights_load(model)


@pytest.mark.parametrize("name", [NAME, "ernie-3.0-tiny-base-v1-zh"])
def test_paddlenlps_name_is_fetched_once_and_leaves_a_model_folder(site, baidu, cache_dir, name):
    assert_loads(name)
    site.files.clear()
    assert_loads(name)
    assert_loads(str(cache_dir / "downloads-v1/paddlenlp" / NAME))


def test_a_folder_comes_before_a_name(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / NAME).mkdir()
    for name, content in PADDLE_FORMATS["current"].items():
        (tmp_path / NAME / name).write_bytes(content)
    assert_loads(NAME)
    assert site.requests == []


def test_workers_that_start_together_share_one_download(site, baidu):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assert_weights_load, [NAME] * 4))
    assert site.ranges(baidu) == [None]


@pytest.mark.parametrize("changes", [False, True])
def test_weights_with_no_published_checksum_are_continued_only_if_unchanged(site, baidu, changes):
    site.faults[baidu] = ["drop", 404]
    with pytest.raises(ConfigError, match=WAYS_OUT):
        StoredModel.open(NAME)
    site.files[baidu] = pdparams(seed=int(changes))
    assert_weights_load(NAME, seed=int(changes))
    assert site.ranges(baidu) == [None, *[f"bytes={len(pdparams()) // 2}-"] * 2]


def test_weights_are_held_to_the_servers_own_checksum_and_a_web_page_is_refused(site, baidu):
    site.faults[baidu] = ["garble"]
    with pytest.raises(ConfigError, match="its checksum is"):
        StoredModel.open(NAME)
    site.headers[baidu]["Content-Type"] = "text/html; charset=utf-8"
    with pytest.raises(ConfigError, match="a web page came"):
        StoredModel.open(NAME)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ernie-3.0-bse-zh", "Did you mean 'ernie-3.0-base-zh'"),
        ("ernie-tiny", "not WordPiece"),
        ("modelscope:../up", "OWNER/NAME"),
        ("modelscope:no/such", "HTTP 404"),
        ("no/such", f"(?s)Unknown model.*{WAYS_OUT}"),
    ],
)
def test_a_wrong_name_is_explained(name, words):
    for load in (load_pretrained, StoredModel.open):
        with pytest.raises(ConfigError, match=words):
            load(name)


@pytest.mark.parametrize("format", PADDLE_FORMATS)
def test_paddlenlps_format_loads_from_the_hub_and_from_modelscope(site, format):
    site.on_hub("paddle/small", PADDLE_FORMATS[format])
    site.on_modelscope("paddle/small", PADDLE_FORMATS[format])
    for _ in range(2):
        assert_loads("paddle/small")
        assert_loads("modelscope:paddle/small")
        asked, site.requests = site.requests, []
    assert asked == []


def test_modelscope_gives_only_what_is_needed_and_it_is_verified(site, bert):
    files = {path.name: path.read_bytes() for path in bert.iterdir()}
    site.on_modelscope("me/bert", files | {"pytorch_model.bin": b"unwanted"})
    assert load_pretrained("modelscope:me/bert").digest == load_pretrained(bert).digest
    site.faults["/api/v1/models/me/bert/repo?Revision=master&FilePath=model.safetensors"] = ["garble"]
    with pytest.raises(ConfigError, match="its checksum is"):
        StoredModel.open("modelscope:me/bert")
    assert StoredModel.open("modelscope:me/bert").body == StoredModel.open(str(bert)).body
    assert [path for _, path, _ in site.requests if "pytorch" in path] == []


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ({"Code": 10010205001, "Success": False, "Message": "record not found"}, "record not found"),
        ([], "not a list of files"),
        ({"Data": {"Files": [{"Path": "../up.json", "Type": "blob", "Sha256": "0" * 64}]}}, "outside"),
        ({"Data": {"Files": [{"Path": "config.json", "Type": "blob", "Sha256": ""}]}}, "no SHA-256"),
    ],
)
def test_a_bad_listing_is_refused_and_not_kept(site, reply, words):
    site.put(site.on_modelscope("me/small", {}), json.dumps(reply).encode())
    with pytest.raises(ConfigError, match=words):
        StoredModel.open("modelscope:me/small")
    site.on_modelscope("me/small", PADDLE_FORMATS["current"])
    assert_weights_load("modelscope:me/small")


@pytest.mark.parametrize("model", ["me/bert", CHINESE_MODEL])
def test_a_hub_out_of_reach_gives_one_error(point_hub_at, dead_end, model):
    point_hub_at(dead_end)
    result = cli("prepare", "--task", "cola", "--data", "sample", "--model", model)
    assert (result.exit_code, result.stderr.count("Error: "), result.stderr.count("Fix: ")) == (2, 1, 1)
    for word in (dead_end, "HF_ENDPOINT", "ModelScope", "local model folder"):
        assert word in result.stderr


@pytest.fixture
def xet_fails(monkeypatch):
    """Small files come from the hub itself, and weights through Xet, whose client raises this class."""
    real = huggingface_hub.hf_hub_download

    def download(model, filename):
        if filename == "model_state.pdparams":
            raise RuntimeError("Data processing error: CAS service error")
        return real(model, filename)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)


def test_a_failed_xet_transfer_is_explained(site, xet_fails):
    site.on_hub("paddle/small", PADDLE_FORMATS["current"])
    with pytest.raises(ConfigError, match=r"CAS service.*\nFix: set HF_HUB_DISABLE_XET=1.*HF_ENDPOINT"):
        StoredModel.open("paddle/small")


def test_baidu_supplies_only_what_the_hub_cannot(site, baidu, xet_fails):
    site.on_hub(CHINESE_MODEL, PADDLE_FORMATS["current"])
    with pytest.warns(WenxinXWarning, match="CAS service.*the weights of the same model from Baidu"):
        assert_loads(CHINESE_MODEL)
    assert load_pretrained(CHINESE_MODEL).name == CHINESE_MODEL
    assert [path for _, path, _ in site.requests if "bcebos" in path] == [baidu]


def test_offline_mode_asks_no_one(site, baidu, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ConfigError, match=WAYS_OUT):
        StoredModel.open(CHINESE_MODEL)
    assert site.requests == []


@pytest.mark.paddle
@pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")
def test_a_run_on_baidus_copy_says_so_and_resumes_when_the_hub_is_back(
    site, baidu, point_hub_at, dead_end, reviews, tmp_path
):
    class Interrupt(wenxin_x.Callback):
        def on_step(self, event):
            if event.step == 3:
                raise ZeroDivisionError

    def train(output, **more):
        settings = {"max_steps": 4, "save_every": 2, "batch_size": 4, "progress": False}
        return wenxin_x.train(reviews, task="classification", output=tmp_path / output, **settings, **more)

    point_hub_at(dead_end)
    with pytest.warns(WenxinXWarning, match=f"from Baidu, {NAME}"):
        whole = train("whole")
    described = json.loads((whole.path / "run.json").read_text())
    assert (described["settings"]["model"], described["weights"]["from"]) == (CHINESE_MODEL, NAME)
    with pytest.raises(ZeroDivisionError):
        train("cut", callbacks=[Interrupt()])

    point_hub_at(site.url)
    site.on_hub(CHINESE_MODEL, PADDLE_FORMATS["current"] | {"vocab.txt": VOCABULARY + b"more\n"})
    resumed = train("cut", resume=True)
    assert (resumed.path / "steps.jsonl").read_text() == (whole.path / "steps.jsonl").read_text()


def test_hf_endpoint_serves_a_tokenizer_that_transformers_fetches(site, bert):
    site.on_hub("me/bert", {path.name: path.read_bytes() for path in bert.iterdir()})
    prepare = ["prepare", "--task", "cola", "--data", "sample", "--model"]
    done = subprocess.run(
        [sys.executable, "-m", "wenxin_x_cli", *prepare, "me/bert", "--json"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["key"] == cli_json(*prepare, bert)["key"]


@pytest.mark.parametrize(
    ("ending", "load"), [("_vocab.txt", load_pretrained), (".pdparams", StoredModel.open)]
)
def test_a_wrong_file_that_no_checksum_caught_is_named(site, baidu, ending, load):
    path = (BAIDU + ending).removeprefix("https:/")
    right, site.files[path] = site.files[path], site.files[path][::-1]
    with pytest.raises(ConfigError, match="\nFix: delete ") as caught:
        load(NAME)
    site.files[path] = right
    Path(str(caught.value).partition("Fix: delete ")[2].rpartition(", and")[0]).unlink()
    assert_loads(NAME)


def test_a_mistyped_run_is_not_blamed_on_the_hub_alone(point_hub_at, dead_end, monkeypatch, tmp_path):
    point_hub_at(dead_end)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match=r"There is no folder /.*/rnu\."):
        wenxin_x.load("rnu")
