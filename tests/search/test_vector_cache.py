import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xxhash
from safetensors.numpy import load_file, save_file

import wenxin_x
from tests.search.reference import QUERIES, assert_best, cosines, texts, write
from tests.support import cli, cli_json
from wenxin_x.data.formats import sources

pytestmark = pytest.mark.paddle


def shelves():
    return [each for each in cli_json("cache", "list")["entries"] if each["name"] == "search-vectors"]


def test_only_queries_and_new_rows_are_encoded(load, tmp_path, encoded):
    documents = texts(30)
    corpus = write(tmp_path / "corpus.txt", [*documents, documents[0]])
    load().search("good", corpus)
    assert encoded == [*documents, "good"]

    edited = ["new one", *reversed(documents[2:]), "new two"]
    for rows, expected in ((documents, []), (edited, ["new one", "new two"]), (documents[::9], [])):
        encoded.clear()
        results = load().search(QUERIES, write(corpus, rows), top_k=3)
        assert encoded == [*expected, *QUERIES]
        assert_best(results, cosines(load(), QUERIES, rows), 3)


def test_vectors_follow_the_model_and_not_its_path(load, bert, tmp_path):
    documents, moved = texts(5), shutil.copytree(bert, tmp_path / "moved")
    load().open_corpus(documents)
    assert load(moved, batch_size=2).open_corpus(documents).encoded == 0
    assert load(max_length=32).open_corpus(documents).encoded == 5
    assert load().open_corpus(documents, document_prompt="good: ").encoded == 5

    before, weights = load(moved), load_file(moved / "model.safetensors")
    weights[next(name for name in weights if "word_embeddings" in name)][-1, -1] += 1
    save_file(weights, moved / "model.safetensors")
    assert before.open_corpus(documents).encoded == 0  # it still runs the old weights
    assert load(moved).open_corpus(documents).encoded == 5


def test_only_a_search_hashes_the_weights(load, monkeypatch):
    hashed, digest = [], xxhash.xxh3_128_hexdigest
    monkeypatch.setattr(xxhash, "xxh3_128_hexdigest", lambda data: hashed.append(1) or digest(data))
    (model := load()).embed(QUERIES)
    assert not hashed
    model.open_corpus(QUERIES)
    assert hashed


def test_workers_share_the_cache_and_notice_replaced_weights(load, bert, tmp_path, monkeypatch):
    documents, folder = texts(5), shutil.copytree(bert, tmp_path / "model")
    load().open_corpus(documents)
    shared = load(folder, workers=2)
    assert shared.open_corpus(documents).encoded == 0

    weights = load_file(folder / "model.safetensors")
    save_file({name: value + 1 for name, value in weights.items()}, folder / "model.safetensors")
    monkeypatch.setattr(
        shared.__class__, "embed", lambda _, *given, **rest: load(folder).embed(*given, **rest)
    )
    with pytest.raises(wenxin_x.ConfigError, match="weights changed during the search"):
        shared.search("good", documents)


@pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")
def test_another_precision_has_its_own_vectors(load):
    load().open_corpus(texts(5))
    assert load(precision="bf16").open_corpus(texts(5)).encoded == 5


def test_a_repeated_search_reads_nothing_but_notices_an_edit(model, tmp_path, monkeypatch):
    corpus = write(tmp_path / "corpus.txt", ["good film", "bad room"])
    assert model.search("bad food", corpus)["hits"][0]["text"] != "bad food"
    times = corpus.stat()
    write(corpus, ["good film", "bad food"])
    os.utime(corpus, ns=(times.st_atime_ns, times.st_mtime_ns))  # the same size, and the same time
    assert model.search("bad food", corpus)["hits"][0]["text"] == "bad food"

    monkeypatch.setattr("wenxin_x.inference.search.watching.time.time_ns", lambda: 2**62)  # much later
    model.search("bad food", corpus)
    monkeypatch.setattr(sources, "file_digest", lambda path: pytest.fail(f"{path} was read again"))
    assert model.search("bad food", corpus)["hits"][0]["text"] == "bad food"


def test_a_list_that_is_edited_in_place_is_noticed(model):
    plain, rows = ["good film", "bad room"], [{"id": 1, "text": "good film"}, {"id": 2, "text": "bad room"}]
    opened = model.open_corpus(plain)
    for corpus in (plain, rows):
        model.search("bad food", corpus)
    plain[1] = rows[1]["text"] = "bad food"
    for corpus in (plain, rows):
        assert model.search("bad food", corpus)["hits"][0]["text"] == "bad food"
    assert {hit["text"] for hit in opened.search(["bad food"])[0]["hits"]} == {"good film", "bad room"}


def test_an_interrupted_search_keeps_what_it_finished(load, monkeypatch):
    documents, embed = [str(number) for number in range(1100)], wenxin_x.Model.embed

    def interrupted(self, chunk, **options):
        if documents[-1] in chunk:
            raise KeyboardInterrupt
        return embed(self, chunk, **options)

    with monkeypatch.context() as patch:
        patch.setattr(wenxin_x.Model, "embed", interrupted)
        with pytest.raises(KeyboardInterrupt):
            load().open_corpus(documents)
    corpus = load().open_corpus(documents)
    assert corpus.encoded == 1100 - 1024
    assert_best(corpus.search(QUERIES), cosines(load(), QUERIES, documents), 10)


def test_two_searches_at_once_share_the_encoding(load, tmp_path):
    corpus, models = write(tmp_path / "corpus.txt", texts(300)), [load(), load()]
    with ThreadPoolExecutor(2) as pool:  # the cache's locks part threads as they part processes
        opened = list(pool.map(lambda model: model.open_corpus(corpus), models))
    assert sorted(each.encoded for each in opened) == [0, 300]
    assert opened[0].search(QUERIES) == opened[1].search(QUERIES)


def test_many_edits_leave_few_entries_and_lose_no_vector(model, encoded):
    documents = texts(30)
    for count in range(1, len(documents) + 1):
        vectors = model.cached_vectors(documents[:count])
    assert encoded == documents
    assert len(shelves()) < 10
    np.testing.assert_allclose(vectors, model.embed(documents), atol=1e-5)


def test_the_cache_commands_look_after_the_entries(load, tmp_path):
    corpus, model = write(tmp_path / "corpus.txt", texts(5)), load()
    expected = model.search("good", corpus, approximate=True)
    names = {each["name"] for each in cli_json("cache", "verify")["entries"]}
    assert names == {"search-corpus", "search-vectors", "search-index"}
    assert not cli_json("cache", "prune", "--all")["removed"]  # the model holds them
    assert "holds no data set" in cli("cache", "export", "--output", tmp_path / "records").stderr
    del model

    os.truncate(Path(shelves()[0]["path"], "files/vectors.npy"), 200)
    assert cli("cache", "verify").exit_code == 1
    assert load().search("good", corpus, approximate=True) == expected
    assert cli("cache", "verify").exit_code == 0
    assert len(cli_json("cache", "prune", "--all")["removed"]) == 3
    assert load().open_corpus(corpus).encoded == 5


@pytest.mark.parametrize(("file", "place"), [("vectors.npy", -3), ("keys.npy", 20), ("keys.npy", -3)])
def test_a_changed_byte_gives_no_wrong_hit(load, file, place):
    expected = load().search(QUERIES, texts(5))
    path = Path(shelves()[0]["path"], "files", file)
    content = bytearray(path.read_bytes())
    content[place] ^= 0x55
    path.write_bytes(content)
    assert load().search(QUERIES, texts(5)) == expected
    assert cli("cache", "verify").exit_code == 0


def test_vectors_of_format_1_are_still_found(load, cache_dir):
    """Never regenerate the sample: if this fails, every user's corpus would be encoded again."""
    shutil.copytree(Path(__file__).parent / "version1/entries", cache_dir / "entries")
    model = load(Path(__file__).parents[1] / "training/version1/tagger")
    documents = ["Ann lives in Oslo.", "The film was great.", "房间很好"]
    corpus = model.open_corpus(documents)
    assert corpus.encoded == 0
    assert_best(corpus.search(QUERIES), cosines(model, QUERIES, documents), 3)
