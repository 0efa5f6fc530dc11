import itertools
import random

import pytest
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer

from tests.metrics.scoring import scored

ENGLISH = ["The ", "the ", "dog ", "runs, ", "isn't ", "3.5 ", "well-known ", "far. ", "a_b "]
CHINESE = [*"明天下雨，我们在家。", "看书", "5G"]


def generated(references, outputs):
    return scored("generation", map(tuple, references), [{"output": output} for output in outputs])


def corpus(pieces, most_references):
    draw = random.Random(0)

    def vary(sentence):
        return "".join(piece if draw.random() < 0.8 else draw.choice([*pieces, "", ""]) for piece in sentence)

    sentences = [draw.choices(pieces, k=draw.randint(0, 80)) for _ in range(40)]
    references = [[vary(each) for _ in range(draw.randint(1, most_references))] for each in sentences]
    return references, [vary(each[: draw.randint(0, 100)]) for each in sentences]


@pytest.mark.parametrize("most_references", [1, 4])
@pytest.mark.parametrize(("pieces", "tokenizer"), [(ENGLISH, "13a"), (CHINESE, "zh")])
def test_bleu_equals_sacrebleu(pieces, tokenizer, most_references, caplog):
    references, outputs = corpus(pieces, most_references)
    scorer = generated(references, outputs)
    assert not caplog.records
    expected = sacrebleu.corpus_bleu(outputs, list(itertools.zip_longest(*references)), tokenize=tokenizer)
    assert 1 < expected.score < 99
    assert scorer.result()["bleu"] == pytest.approx(expected.score)
    assert f"tokenizer {tokenizer}" in scorer.notes()[0]


def test_bleu_is_smoothed_as_sacrebleu_does_where_no_four_words_match():
    reference, output = "the dog runs in the park", "the dog walks in a park"
    expected = sacrebleu.corpus_bleu([output], [[reference]]).score
    assert generated([[reference]], [output]).result()["bleu"] == pytest.approx(expected)
    assert expected > 0


def test_one_chinese_reference_does_not_change_an_english_corpus():
    references = [["北京"], ["They say 北京 is the capital of the country."]]
    assert "tokenizer 13a" in generated(references, ["", ""]).notes()[0]


def test_rouge_equals_rouge_score_on_english():
    references, outputs = corpus(ENGLISH, 3)
    rouge = RougeScorer(["rougeL"])
    each = [rouge.score_multi(*pair)["rougeL"].fmeasure for pair in zip(references, outputs, strict=True)]
    assert generated(references, outputs).result()["rouge_l"] == pytest.approx(sum(each) / len(each))


@pytest.mark.parametrize(
    ("reference", "output", "rouge_l"),
    [
        ("明天下雨", "明天下雨", 1),
        ("明天下雨。", "明 天 下 雨", 1),
        ("明天下雨", "明天不下雨", 8 / 9),
        ("买iPhone手机", "iphone 手机", 6 / 7),
        ("Männer stehen", "Mönner stehen", 0.5),
        ("明天下雨", "", 0),
    ],
)
def test_rouge_keeps_every_script(reference, output, rouge_l):
    assert generated([[reference]], [output]).result()["rouge_l"] == pytest.approx(rouge_l)


def test_exact_match_takes_any_reference():
    scorer = generated([["one", "two"], ["three"]], ["two ", "Three"])
    assert scorer.result()["exact_match"] == 0.5


def test_a_perfect_output_scores_the_top_of_each_scale():
    assert generated([["明天下雨"]], ["明天下雨"]).result() == {"bleu": 100, "rouge_l": 1, "exact_match": 1}
