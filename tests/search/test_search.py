import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import wenxin_x
from tests.search.reference import QUERIES, assert_best, cosines, texts, write
from tests.support import cli, cli_json, read_lines
from tests.training.tiny_models import tiny_encoder

pytestmark = pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")


def sentence_model(bert, folder, **settings):
    """The tiny encoder, as Sentence Transformers would publish it."""
    shutil.copytree(bert, folder)
    (folder / "1_Pooling").mkdir()
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    files = {
        "modules.json": [
            {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for n, (path, kind) in enumerate(modules)
        ],
        "1_Pooling/config.json": {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": True},
        "config_sentence_transformers.json": settings,
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.mark.backend
def test_the_command_agrees_with_brute_force(model, bert, backend_name, tmp_path):
    documents = texts(40)
    rows = [json.dumps({"_id": f"d{row}", "passage": text}) for row, text in enumerate(documents)]
    search = ["search", bert, "--corpus", write(tmp_path / "corpus.jsonl", rows), "--backend", backend_name]
    queries = write(tmp_path / "queries.txt", [*QUERIES, "", "film " * 600])
    counts = cli_json(*search, "--queries", queries, "--output", tmp_path / "hits.jsonl", "--top-k", 4)
    *results, blank, long = read_lines(tmp_path / "hits.jsonl")
    assert_best(results, cosines(model, QUERIES, documents), 4)
    for hit in results[0]["hits"]:
        assert hit == {
            "row": hit["row"],
            "id": f"d{hit['row']}",
            "text": documents[hit["row"]],
            "score": hit["score"],
        }
    assert blank == {"hits": [], "empty": True}
    assert long["truncated"]
    assert [counts[name] for name in ("queries", "empty", "truncated", "encoded")] == [5, 1, 1, 40]
    printed = cli(*search, "--query", QUERIES[0])
    assert_best([json.loads(printed.stdout)], cosines(model, QUERIES[:1], documents), 10)


@pytest.mark.paddle
def test_every_form_of_a_corpus_gives_the_same_rows(model, tmp_path):
    documents = [*texts(5), "", texts(5)[2], "房间很好"]
    frame = pd.DataFrame({"remark": documents, "n": range(8)})
    frame.to_csv(tmp_path / "corpus.csv", index=False, encoding="gbk", sep=";")
    forms = [
        (tuple(documents), {}),
        ([{"text": text} for text in documents], {}),
        (frame, {"text": "remark"}),
        (write(tmp_path / "corpus.txt", documents), {}),
        (str(tmp_path / "corpus.csv"), {"text": "remark", "encoding": "gbk"}),
    ]
    hits = model.search(documents[2], documents, top_k=100)["hits"]
    assert [hit["row"] for hit in hits[:2]] == [2, 6]  # of equal texts, the earlier comes first
    assert sorted(hit["row"] for hit in hits) == [0, 1, 2, 3, 4, 6, 7]  # a blank row counts, but is no hit
    for corpus, options in forms:
        assert model.search(documents[2], corpus, top_k=100, **options)["hits"] == hits


@pytest.mark.paddle
def test_the_models_prompts_and_its_measure_are_used(load, bert, tmp_path):
    prompts, documents = {"query": "good: ", "passage": "bad: "}, texts(12)
    model = load(sentence_model(bert, tmp_path / "m", prompts=prompts, similarity_fn_name="dot"))
    plain = load()
    asked, known = plain.embed([f"good: {q}" for q in QUERIES]), plain.embed([f"bad: {d}" for d in documents])
    assert_best(model.search(QUERIES, documents), asked @ known.T, 10)
    swapped = model.search(QUERIES, documents, query_prompt="", document_prompt="good: ")
    assert_best(swapped, plain.embed(QUERIES) @ plain.embed([f"good: {d}" for d in documents]).T, 10)


@pytest.mark.paddle
@pytest.mark.parametrize(("measure", "power"), [("euclidean", 2), ("manhattan", 1)])
def test_a_model_that_declares_a_distance_is_ranked_by_it(load, bert, tmp_path, measure, power):
    model, documents = load(sentence_model(bert, tmp_path / "m", similarity_fn_name=measure)), texts(30)
    scores = -np.linalg.norm(model.embed(QUERIES)[:, None] - model.embed(documents), power, axis=2)
    assert_best(model.search(QUERIES, documents), scores, 10)
    assert_best(model.search(QUERIES, documents, top_k=8, approximate=True), scores, 8)
    with pytest.raises(wenxin_x.ConfigError, match=r"(?s)by 'maxsim'.*Fix:"):
        load(sentence_model(bert, tmp_path / "other", similarity_fn_name="maxsim")).search("a", documents)


@pytest.mark.paddle
def test_a_prefix_goes_before_every_text(load):
    model, plain, documents = load(prefix="good: "), load(), texts(12)
    scores = cosines(plain, QUERIES, documents, "good: ", "good: ")
    assert_best(model.search(QUERIES, documents), scores, 10)
    # These two find its vectors in the cache, or must not.
    assert_best(plain.search(QUERIES, documents, query_prompt="good: ", document_prompt="good: "), scores, 10)
    other = model.search(QUERIES, documents, document_prompt="bad: ")
    assert_best(other, cosines(plain, QUERIES, documents, "good: ", "bad: "), 10)


@pytest.mark.paddle
def test_a_classifier_also_finds_a_corpus_by_the_names_of_retrieval(load, tmp_path):
    model = load(reranker(tmp_path / "classifier", ["question", "praise"]))
    for name, rows in {
        "faq.csv": ["id,answer", "7,good film", "8,bad room"],
        "own.tsv": ["good film\tquestion", "bad room\tpraise"],
    }.items():
        [hit] = model.search("good film", write(tmp_path / name, rows), top_k=1)["hits"]
        assert (hit["row"], hit["text"]) == (0, "good film")


@pytest.mark.paddle
@pytest.mark.parametrize("approximate", [False, True])
def test_a_long_document_is_one_hit_that_names_its_passage(load, approximate):
    model, wanted = load(max_length=16), "The food was really very awful and very very bad."
    long = "😀 好. " + "The film was really great and the room was good. " * 30 + wanted
    documents = [*texts(30), long]
    hits = model.search(wanted, documents, top_k=5, approximate=approximate)["hits"]
    assert len({hit["row"] for hit in hits}) == 5
    best, passage = hits[0], hits[0]["passage"]
    assert (best["row"], best["text"]) == (30, long)
    assert passage["text"] == long[passage["start"] : passage["end"]]
    assert passage["text"].endswith(wanted[4:])
    assert best["score"] == pytest.approx(cosines(model, [wanted], [passage["text"]]).item(), abs=1e-5)
    assert not any("passage" in hit for hit in hits[1:])


@pytest.mark.paddle
def test_the_approximate_index_is_measured_kept_and_extended(load, bert, tmp_path, caplog):
    documents, queries = texts(600), texts(40, seed=1)
    corpus, model = write(tmp_path / "corpus.txt", documents), load()
    exact = model.search(queries, corpus)
    arguments = ["--queries", write(tmp_path / "q.txt", queries), "--output", tmp_path / "hits.jsonl"]
    counts = cli_json("search", bert, "--corpus", corpus, *arguments, "--approximate")
    shared = [
        len({hit["row"] for hit in ours["hits"]} & {hit["row"] for hit in theirs["hits"]})
        for ours, theirs in zip(read_lines(tmp_path / "hits.jsonl"), exact, strict=True)
    ]
    assert counts["recall"] == pytest.approx(np.mean(shared) / 10, abs=0.005)
    assert counts["recall"] > 0.95

    caplog.set_level("INFO", "wenxin_x")
    assert model.open_corpus(corpus, approximate=True).recall > 0.95
    assert "adding" not in caplog.text
    write(corpus, ["something else", *documents[1:]])
    new, gone = model.search(["something else", documents[0]], corpus, approximate=True)
    assert "approximate index, 1 to 1 of 1" in caplog.text
    assert new["hits"][0]["row"] == 0
    assert documents[0] not in [hit["text"] for hit in gone["hits"]]
    assert len(cli_json("cache", "list", "search-index")["entries"]) == 1


@pytest.mark.paddle
def test_a_poor_index_shows_a_poor_recall(model, monkeypatch):
    from usearch.index import Index

    search = Index.search
    corpus = model.open_corpus(texts(100), approximate=True)
    monkeypatch.setattr(
        Index, "search", lambda self, query, count, **rest: search(self, -query, count, **rest)
    )
    assert corpus.measure_recall(QUERIES) < 0.2


def reranker(folder, labels, **config):
    return tiny_encoder(folder, labels=labels, architectures=["BertForSequenceClassification"], **config)


@pytest.mark.backend
def test_reranking_orders_the_candidates_by_the_label_that_means_a_match(model, load, tmp_path):
    folder, documents = reranker(tmp_path / "judge", ["entailment", "not_entailment"]), texts(20)
    candidates = model.search(QUERIES, documents, top_k=8)
    scores = np.full((len(QUERIES), len(documents)), -1.0)
    for number, (query, result) in enumerate(zip(QUERIES, candidates, strict=True)):
        predictions = load(folder).predict([(query, hit["text"]) for hit in result["hits"]])
        scores[number, [hit["row"] for hit in result["hits"]]] = [
            p["scores"]["entailment"] for p in predictions
        ]
    results = model.search(QUERIES, documents, top_k=3, rerank=folder, candidates=8)
    assert_best(results, scores, 3)
    before = {hit["row"]: hit["score"] for hit in candidates[0]["hits"]}
    assert all(hit["similarity"] == before[hit["row"]] for hit in results[0]["hits"])
    terse = load(folder, top_k=1)  # its predictions hold only the best label's score
    assert model.search(QUERIES, documents, top_k=3, rerank=terse, candidates=8) == results
    other = model.search(
        QUERIES, documents, top_k=3, rerank=folder, candidates=8, rerank_label="not_entailment"
    )
    assert_best(other, np.where(scores < 0, -1, 1 - scores), 3)


@pytest.mark.paddle
def test_an_export_searches_as_its_run_does(bert, tmp_path):
    rows, documents = (
        [{"query": q, "answer": a} for q, a in zip(texts(8), texts(8, 1), strict=True)],
        texts(12),
    )
    run = wenxin_x.train(
        {"train": rows, "dev": rows}, task="embedding", model=bert, max_steps=1, output=tmp_path / "run"
    )
    shipped = wenxin_x.export(run.path, format="onnx", output=tmp_path / "onnx").path
    assert_best(
        wenxin_x.load(shipped).search(QUERIES, documents),
        cosines(wenxin_x.load(run.path), QUERIES, documents),
        10,
    )
    assert wenxin_x.load(shutil.copytree(shipped, tmp_path / "moved")).open_corpus(documents).encoded == 0


@pytest.mark.paddle
@pytest.mark.parametrize("task", ["pair", "regression"])
def test_our_own_runs_rerank(model, bert, task, tmp_path):
    rows = [
        (first, second, str(n % 2))
        for n, (first, second) in enumerate(zip(texts(8), texts(8, 1), strict=True))
    ]
    run = wenxin_x.train(
        {"train": rows, "dev": rows}, task=task, model=bert, max_steps=1, output=tmp_path / "run"
    )
    documents = texts(6)
    predictions = wenxin_x.load(run.path).predict([(QUERIES[0], text) for text in documents])
    scores = [each["scores"]["1"] if task == "pair" else each["score"] for each in predictions]
    assert_best(model.search(QUERIES[:1], documents, rerank=run.path), np.array([scores]), 6)


@pytest.mark.reference
@pytest.mark.parametrize(
    "config",
    [
        {},
        {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"},
        {"sentence_transformers": {"activation_fn": "torch.nn.modules.linear.Identity"}},
    ],
)
def test_reranking_agrees_with_a_cross_encoder(model, config, tmp_path):
    from sentence_transformers import CrossEncoder

    folder, documents = reranker(tmp_path / "judge", ["LABEL_0"], **config), texts(6)
    scores = CrossEncoder(str(folder)).predict([(QUERIES[0], text) for text in documents])
    assert_best(model.search(QUERIES[:1], documents, rerank=folder), scores[None], 6)


@pytest.mark.paddle
def test_a_table_of_results_has_a_row_for_each_hit(model, tmp_path):
    queries, documents = [{"id": 7, "query": "good"}, {"id": 8, "query": ""}], ["=1+1", "good"]
    for ending in ("csv", "xlsx", "parquet"):
        model.search(queries, documents, output=tmp_path / f"hits.{ending}")
    with (tmp_path / "hits.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["query_id"], row["rank"], row["text"]) for row in csv.DictReader(file)]
    assert rows == [("7", "1", "good"), ("7", "2", "'=1+1"), ("8", "", "")]
    for frame in (
        pd.read_excel(tmp_path / "hits.xlsx", engine="openpyxl"),
        pd.read_parquet(tmp_path / "hits.parquet"),
    ):
        assert frame["text"].tolist()[:2] == ["good", "=1+1"]


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either one query or a file"),
        (["--queries", "q.txt"], "name it with --output"),
        (["--queries", "none.txt", "--output", "o"], "none.txt: there is no such file"),
        (["--queries", "q.txt", "--output", "corpus.txt", "--overwrite"], "is the input file"),
        (["--query", "a", "--output", "q.txt"], "already exists"),
        (["--query", "a", "--top-k", "0"], "top_k is 0"),
        (["--query", "a", "--candidates", "20"], "add --rerank"),
        (["--query", "a", "--rerank", "judge", "--candidates", "5"], "or lower --top-k"),
        (["--query", "a", "--passage-tokens", "9999"], "use 510 or fewer"),
        (["--query", "a", "--rerank", "BERT"], "cannot rerank"),
        (["--query", "a", "--rerank", "judge"], "name it with --rerank-label"),
        (["--query", "a", "--corpus", "blank.txt"], "every text of this corpus is empty"),
        (["--query", "a", "--corpus", "bad.jsonl"], "bad.jsonl:2"),
    ],
)
def test_bad_input_is_refused_before_anything_is_encoded(
    bert, arguments, message, tmp_path, monkeypatch, encoded
):
    monkeypatch.chdir(tmp_path)
    files = {
        "corpus.txt": texts(3),
        "q.txt": QUERIES,
        "blank.txt": ["", " "],
        "bad.jsonl": ['{"text": "a"}', "{"],
    }
    for name, lines in files.items():
        write(tmp_path / name, lines)
    if "judge" in arguments:
        reranker(tmp_path / "judge", ["red", "green"])
    result = cli(
        "search", bert, "--corpus", "corpus.txt", *(bert if each == "BERT" else each for each in arguments)
    )
    assert result.exit_code == 2
    assert message in result.stderr
    assert "Fix: " in result.stderr
    assert not encoded
    assert (tmp_path / "corpus.txt").read_text().splitlines() == texts(3)


@pytest.mark.paddle
@pytest.mark.parametrize("task", ["classification", "pair"])
def test_check_lists_near_duplicates_with_their_lines(model, bert, task, tmp_path):
    train = texts(12)
    dev = [train[3], train[5].replace(" ", "  "), "1 2 3 4 5 6 7"]  # a copy, a twin, and neither
    for name, lines in (("train", train), ("dev", dev)):
        second = "\tgood" * (task == "pair")
        header = "text_a\ttext_b\tlabel" if second else "text\tlabel"
        write(
            tmp_path / f"{name}.tsv", [header, *(f"{text}{second}\t{n % 2}" for n, text in enumerate(lines))]
        )
    check = ["check", "--task", task, "--data", tmp_path, "--model", bert, "--near-duplicates"]
    check += ["--sentence-model", bert, "--similarity"]
    report = cli_json(*check, 0.9999)
    [pair] = report["near_duplicates"]
    assert (pair["place"], pair["train"]["place"]) == (f"{tmp_path}/dev.tsv:3", f"{tmp_path}/train.tsv:7")
    assert report["splits"]["dev"]["overlap_with_train"] == 1
    assert f"dev.tsv:3 is like {tmp_path}/train.tsv:7 (1.000)" in cli(*check, 0.9999).stdout
    cosine = cosines(model, dev[2:], train).max()
    expected = (1 + cosine) / 2 if task == "pair" else cosine
    assert cli_json(*check, 0.01)["near_duplicates"][1]["similarity"] == pytest.approx(expected, abs=1e-5)
