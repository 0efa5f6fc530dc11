"""Starts a table of word embeddings from a file of vectors."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wenxin_x.data.vectors import read_vectors
from wenxin_x.errors import DataError
from wenxin_x.model_io.stored import StartingWeights
from wenxin_x.networks import Weights
from wenxin_x.training.run_folder import RunFolder

logger = logging.getLogger("wenxin_x")


@dataclass(frozen=True, slots=True)
class VectorStart:
    record: dict[str, Any]  # for run.json: width, found and vocabulary
    by_id: Mapping[int, Weights]

    @property
    def width(self) -> int:
        return int(self.record["width"])

    @classmethod
    def read(cls, file: str, tokens: Mapping[int, str]) -> "VectorStart":
        """`tokens` is the vocabulary, by id."""
        path = Path(file).expanduser()
        vectors = read_vectors(path, {form for word in tokens.values() for form in (word, word.lower())})
        rows = {index: vectors.row_of(word) for index, word in tokens.items()}
        by_id = {index: vectors.table[row] for index, row in rows.items() if row is not None}
        if not by_id:
            raise DataError(
                f"{path} has a vector for none of the vocabulary's {len(tokens):,} tokens.\n"
                "Fix: use vectors of the data's language, and a tokenizer that cuts words as they were cut."
            )
        width, share = vectors.table.shape[1], len(by_id) / len(tokens)
        found = f"{len(by_id):,} of the vocabulary's {len(tokens):,} tokens ({share:.1%})"
        logger.info("%s has vectors of width %d for %s.", path, width, found)
        return cls({"width": width, "found": len(by_id), "vocabulary": len(tokens)}, by_id)

    @classmethod
    def resumed(cls, folder: RunFolder) -> "VectorStart | None":
        """A run that has saved its own weights needs only the width, and not the file."""
        if not (folder.path / "run.json").is_file():
            return None
        record = folder.description().get("weights", {}).get("vectors")
        return cls(record, {}) if record and (folder.finished() or folder.newest_state()) else None

    def placed_in(self, weights: StartingWeights, table: str) -> StartingWeights:
        """Tokens without a vector keep their rows of `weights`."""

        def read(name: str) -> Weights:
            values = np.array(weights[name])
            for index, vector in self.by_id.items() if name == table else ():
                values[index] = vector
            return values

        return StartingWeights(weights, read, weights.new, weights.unused, self.record)
