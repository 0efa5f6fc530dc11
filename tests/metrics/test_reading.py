import itertools
import json

import pytest

from tests.metrics.scoring import scored
from wenxin_x.data.examples import Answer, Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.scoring import make_scorer


def answered(references, answers, **options):
    targets = [tuple(Answer(text, -1) for text in texts) for texts in references]
    return scored("reading", targets, [{"answer": answer} for answer in answers], **options)


def test_squad_equals_transformers():
    """The figures are those of squad_evaluate in Transformers 4.57.1; current releases no longer ship it."""
    words = ["", "The", "a cat", "Cat's", "cats cats", "then", "1,000", "1000 cats", "-", "the-end", "“café”"]
    pairs = list(itertools.combinations(words, 2))
    phrases = [*map(" ".join, pairs), *words]
    reference_sets = [(), *((phrase,) for phrase in phrases), *pairs]
    scorer = answered(*zip(*itertools.product(reference_sets, phrases), strict=True))
    assert scorer.result() == pytest.approx({"exact_match": 0.06656731246895, "f1": 0.25212724434036})
    assert "no answer: 66, of which 6 " in scorer.notes()[1]
    assert "exact_match is 0.0664 and f1 0.2535" in scorer.notes()[2]


# Recorded from the same SQuAD reference, and from the functions of the other two sets' evaluation scripts
# (CMRC2018's with an untrained sentence splitter in place of NLTK's downloaded one).
@pytest.mark.parametrize(
    ("file", "scoring", "exact_match", "f1"),
    [
        ("squad_v2/dev-v2.0.json", "auto", 0.51118789075354, 0.67339524129951),
        ("xquad/xquad.en.json", "squad", 0.38655462184874, 0.70516260276446),
        ("cmrc2018/cmrc2018_dev.json", "auto", 0.14228021124573, 0.81267047082076),
        ("cmrc2018/cmrc2018_dev.json", "dureader_robust", 0.14165890027959, 0.80875657535327),
        ("dureader_robust/demo_dev.json", "dureader_robust", 0.12, 0.70418300521861),
    ],
)
def test_real_answers_with_shifted_edges_get_the_reference_scores(real_data, file, scoring, exact_match, f1):
    articles = json.loads((real_data / file).read_bytes())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    questions = [(each["context"], question) for each in paragraphs for question in each["qas"]]
    scorer = make_scorer(TaskInfo(name=file, family="reading", metrics=(), answer_scoring=scoring), ())
    for number, (passage, question) in enumerate(questions):
        references = tuple(Answer(str(answer["text"]), -1) for answer in question["answers"])
        first = references[0].text if references else ""
        at = max(passage.find(first), 0)
        start, end = max(at - number % 3, 0), max(at + len(first) + number % 5 - 2, 0)
        scorer.add(Example(passage, references), {"answer": passage[start:end]})
    assert scorer.result() == pytest.approx({"exact_match": exact_match, "f1": f1})


# Worked out from each set's definition: F1 = 2 * longest shared run / (gold tokens + predicted tokens).
@pytest.mark.parametrize(
    ("references", "answer", "cmrc2018", "dureader_robust"),
    [
        (["北京"], "北京市", (0, 0.8), (0, 0.8)),
        (["北京大学"], "北京的大学", (0, 4 / 9), (0, 4 / 9)),
        (["上海", "北京市"], "北京市", (1, 1), (1, 1)),
        (["《红楼梦》"], "红楼梦。", (1, 1), (1, 1)),
        (["NBA球员"], "nba球员", (1, 1), (1, 1)),
        (["1998年"], "1999年", (0, 0.5), (0, 0.5)),
        (["New York市"], "York市", (0, 0.8), (0, 0.5)),
        (["3-5天"], "35天", (1, 1), (0, 0.5)),
        (["北京(首都)"], "北京首都", (0, 0.4), (1, 1)),
        (["50%"], "50", (0, 2 / 3), (0, 0)),
        (["x=2"], "x=3", (0, 0), (0, 2 / 3)),
        (["北京"], " 北京", (1, 1), (0, 0.8)),
        (["㐀㐁"], "㐀", (0, 0), (0, 2 / 3)),
        (["北京"], "", (0, 0), (0, 0)),
        (["。"], "，", (1, 0), (1, 0)),
        ([], "", (1, 1), (1, 1)),
        ([], "北京", (0, 0), (0, 0)),
    ],
)
def test_chinese_definitions(references, answer, cmrc2018, dureader_robust):
    for name, (exact_match, f1) in {"cmrc2018": cmrc2018, "dureader_robust": dureader_robust}.items():
        result = answered([references], [answer], answer_scoring=name).result()
        assert result == pytest.approx({"exact_match": exact_match, "f1": f1}), name


@pytest.mark.parametrize(
    ("passage", "reference", "answer", "f1", "mode"),
    [
        ("", "北京", "北京市", 0.8, "CMRC2018"),
        ("这座桥建于1998年。", "1998", "1998年", 2 / 3, "CMRC2018"),
        ("The old name of the city was the word 北平.", "the word 北平", "北平", 2 / 3, "SQuAD"),
    ],
)
def test_the_definition_follows_the_language_and_is_named(passage, reference, answer, f1, mode):
    scorer = answered([[reference]], [answer], text=passage)
    assert scorer.result()["f1"] == pytest.approx(f1)
    assert mode in scorer.notes()[0]
