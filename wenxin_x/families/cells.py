"""The best of a prediction's scores, and a prediction as cells of a table."""

from collections.abc import Mapping, Sequence
from heapq import nlargest
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray


def label_scores(chances: NDArray[Any], labels: Sequence[str], top_k: int | None) -> dict[str, float]:
    """Return every label's score in order; or the highest `top_k`, best first, with no object for others."""
    if top_k is None:
        return dict(zip(labels, chances.tolist(), strict=True))
    lowest = np.partition(chances, -min(top_k, len(chances)))[-min(top_k, len(chances))]
    high = np.flatnonzero(~(chances < lowest))  # NaN stays, to be reported
    best = high[np.argsort(-chances[high], kind="stable")[:top_k]]
    return {labels[index]: chances[index].item() for index in best}


def with_best_scores(prediction: dict[str, Any], top_k: int) -> dict[str, Any]:
    """Cut each mapping called `scores` to its highest `top_k`, for families that give them all."""

    def cut(name: str, value: dict[str, Any]) -> dict[str, Any]:
        if name == "scores":
            return dict(nlargest(top_k, value.items(), key=itemgetter(1)))
        return with_best_scores(value, top_k)

    return {
        name: cut(name, value) if isinstance(value, dict) else value for name, value in prediction.items()
    }


def answer_cells(prediction: Mapping[str, Any], ranks: int) -> dict[str, Any]:
    """The first value is the answer. Its score, if it has one, is `score` or among `scores`."""
    name, answer = next(iter(prediction.items()), ("", ""))
    scores = prediction.get("scores")
    if isinstance(scores, Mapping) and isinstance(answer, list):  # any number of labels
        scored = sorted((label for label in answer if label in scores), key=lambda label: -scores[label])
        labels = [*scored, *(label for label in answer if label not in scores)]
        return {"prediction": ",".join(labels), "score": ",".join(str(scores[label]) for label in scored)}
    cells = {"prediction": answer}
    if isinstance(scores, Mapping) and isinstance(answer, str):
        cells["score"] = scores.get(answer)
        others = nlargest(ranks - 1, (label for label in scores if label != answer), key=scores.__getitem__)
        for rank, label in enumerate(others, 2):
            cells |= {f"prediction_{rank}": label, f"score_{rank}": scores[label]}
    elif "score" in prediction and name != "score":
        cells["score"] = prediction["score"]
    elif isinstance(scores, list) and name != "scores":
        cells["score"] = max(scores, default=None)
    return cells


def entity_cells(prediction: Mapping[str, Any]) -> dict[str, Any]:
    """The score is the least sure entity's, so that sorting by it brings doubtful rows to the top."""
    entities = prediction["entities"]
    return {
        "prediction": "; ".join(f"{entity['text']} [{entity['label']}]" for entity in entities),
        "score": min((entity["score"] for entity in entities if "score" in entity), default=None),
    }
