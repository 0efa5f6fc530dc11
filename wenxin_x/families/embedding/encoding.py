"""An example becomes a row for each of its texts: the query, its answer, and then any negatives.

column | kind    | holds
-------|---------|--------------------------------------------------------------
role   | int32   | QUERY, ANSWER or NEGATIVE. A text with no pair is a QUERY.
key    | int64   | the text's `text_key`
group  | int64   | of labelled texts: the label's `label_key`
score  | float32 | of pairs: the pair's score in each of its rows; NaN if it has none
"""

import numpy as np

from wenxin_x.data.duplicates import text_key
from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.prompts import Prompts
from wenxin_x.data.rows import Encoded
from wenxin_x.families.embedding.files import negatives_of

QUERY, ANSWER, NEGATIVE = 0, 1, 2


def label_key(label: object) -> int:
    """Unlike texts, labels that differ in case are different."""
    return text_key(str(label).encode(errors="surrogatepass").hex())


def score_of(example: Example) -> float:
    scored = isinstance(example.target, int | float) and not isinstance(example.target, bool)
    return float(example.target) if scored else np.nan  # type: ignore[arg-type]


def texts_in(example: Example, *, negatives: bool = True) -> list[str]:
    if example.text_pair is None:
        return [example.text]
    return [example.text, example.text_pair, *(negatives_of(example) if negatives else ())]


def encode(preprocessor: Preprocessor, examples: list[Example], targets: bool) -> Encoded:
    prompts = (preprocessor.prompts or Prompts()).with_prefix(preprocessor.prefix)
    alone, query, document = map(prompts.text_of, (None, "query", "document"))
    listed = [texts_in(example, negatives=targets) for example in examples]
    texts = [text for own in listed for text in own]
    before = [
        each for own in listed for each in ([query, *[document] * len(own[1:])] if own[1:] else [alone])
    ]
    owners = np.repeat(np.arange(len(examples), dtype=np.int64), list(map(len, listed)))
    rows = {
        "example": owners,
        **prompts.encode(preprocessor.tokenizer, texts, before, preprocessor.max_length),
    }
    if targets:
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        rows["role"] = np.minimum(places, NEGATIVE).astype(np.int32)
        rows["key"] = np.array(list(map(text_key, texts)), np.int64)
        if examples[0].text_pair is None:
            rows["group"] = np.array([label_key(each.target) for each in examples], np.int64)[owners]
        else:
            rows["score"] = np.array(list(map(score_of, examples)), np.float32)[owners]
    return Encoded(examples, rows)
