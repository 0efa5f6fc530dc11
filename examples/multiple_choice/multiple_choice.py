"""A family for questions with any number of choices, of which one is right.

    {"question": "Which is a fruit?", "choices": ["chair", "apple"], "answer": "apple"}

In a table, the choices share a cell: chair|apple. Each choice becomes one row, the question paired with that
choice, and the network learns whether the pair is right. The choice with the highest score is the answer.
"""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from wenxin_x import DataError
from wenxin_x.extend import (
    Batch,
    Encoded,
    Encoder,
    Example,
    Family,
    Linear,
    Network,
    NetworkConfig,
    Ops,
    Preprocessor,
    RowFault,
    Scope,
    Tensor,
)

THINGS = {
    "a fruit": ["apple", "pear", "plum", "lemon", "mango"],
    "an animal": ["horse", "tiger", "mouse", "sheep", "eagle"],
    "a colour": ["red", "green", "blue", "black", "yellow"],
}


def choices_of(example: Example) -> list[str]:
    return (example.text_pair or "").split("\n")


class ChoiceScorer(Network):
    def __init__(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(root)
        self.encoder, self.dropout = encoder, config.head_dropout
        self.output = Linear(root / "head" / "output", encoder.width, 1, encoder.head_init)

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        return self.output(ops, ops.dropout(self.encoder.sentences(ops, batch.inputs), self.dropout))

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        """Binary cross-entropy, summed over the rows."""
        signs = ops.from_numpy(1 - 2 * batch.rows["is_right"][:, None])
        return ops.total(ops.apply("softplus", logits * signs))


class MultipleChoice(Family):
    description = "a question, its choices and the right one"
    texts = (2,)
    columns = {"text": "question text", "text_pair": "choices options", "label": "answer label"}

    def read_second_text(self, cell: Any) -> str:
        """An example has two texts at most, so the choices become the lines of the second."""
        choices = cell.splitlines() if isinstance(cell, str) and "\n" in cell else cell
        choices = choices.split("|") if isinstance(choices, str) else choices
        if not isinstance(choices, list | tuple):
            raise RowFault(f"the choices are {cell!r:.60}", "give a list, or texts separated by |.")
        return "\n".join(" ".join(str(choice).split()) for choice in choices)

    def sample(self, random: Random) -> list[Example]:
        kinds = random.sample(list(THINGS), random.randint(2, 3))
        choices = [random.choice(THINGS[kind]) for kind in kinds]
        right = random.randrange(len(kinds))
        return [Example(f"Which is {kinds[right]}", choices[right], "\n".join(choices))]

    def encode(self, preprocessor: Preprocessor, examples: list[Example], targets: bool) -> Encoded:
        pairs, owners, is_right = [], [], []
        for number, example in enumerate(examples):
            choices = choices_of(example)
            if targets and example.target not in choices:
                raise DataError(
                    f"{example.file}:{example.line}: the answer {example.target!r} is not a choice.\n"
                    "Fix: give the text of the right choice."
                )
            pairs += [Example(example.text, None, choice, example.file, example.line) for choice in choices]
            owners += [number] * len(choices)
            is_right += [choice == example.target for choice in choices]
        rows = preprocessor.encode_texts(pairs) | {"example": np.array(owners, np.int64)}
        return Encoded(examples, rows | {"is_right": np.array(is_right, np.int32)} if targets else rows)

    def head(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> Network:
        return ChoiceScorer(root, encoder, config)

    def predict(self, example: Example, outputs: Sequence[Any], labels: Sequence[str]) -> dict[str, Any]:
        logits = np.concatenate(outputs).astype(np.float64)
        odds = np.exp(logits - logits.max())
        return {"answer": choices_of(example)[logits.argmax()], "scores": (odds / odds.sum()).tolist()}

    def score(self, example: Example, prediction: dict[str, Any]) -> dict[str, float]:
        return {"accuracy": prediction["answer"] == example.target}
