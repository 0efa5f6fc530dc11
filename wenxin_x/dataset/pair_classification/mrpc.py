"""The Microsoft Research Paraphrase Corpus, in GLUE's layout and in Microsoft's."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from wenxin_x.data.formats.options import Notes, ReadOptions
from wenxin_x.data.formats.sources import CustomPart, FilePart, Part
from wenxin_x.data.formats.text import read_lines
from wenxin_x.dataset.base import PairCLSBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download, Example, Rejected


class MRPCDataset(PairCLSBaseDataset):
    """Whether two sentences from the news are paraphrases."""

    name = "mrpc"
    credit = "Dolan and Brockett, 2005"
    files = {
        "train": ("train.tsv", "msr_paraphrase_train.txt"),
        "dev": ("dev.tsv", "*dev_ids.tsv"),
        "test": ("test.tsv", "msr_paraphrase_test.txt"),
    }
    sizes = {"train": 3668, "dev": 408, "test": 1725}
    downloads = (
        Download(
            "https://dl.fbaipublicfiles.com/senteval/senteval_data/msr_paraphrase_train.txt",
            "60a9b09084528f0673eedee2b69cb941920f0b8cd0eeccefc464a98768457f89",
            mirrors=[
                Download(
                    "https://bj.bcebos.com/dataset/glue/mrpc/msr_paraphrase_train.txt",
                    "793daf7b6224281e75fe61c1f80afe35",
                )
            ],
        ),
        Download(
            "https://dl.fbaipublicfiles.com/senteval/senteval_data/msr_paraphrase_test.txt",
            "a04e271090879aaba6423d65b94950c089298587d9c084bf9cd7439bd785f784",
            mirrors=[
                Download(
                    "https://bj.bcebos.com/dataset/glue/mrpc/msr_paraphrase_test.txt",
                    "e437fdddb92535b820fe8852e2df8a49",
                )
            ],
        ),
        Download("https://bj.bcebos.com/dataset/glue/mrpc/dev_ids.tsv", "7ab59a1b04bd7cb773f98a0717106c9b"),
    )
    text = ("#1 String", "sentence1")
    text_pair = ("#2 String", "sentence2")
    label = ("Quality", "label")
    label_meanings = {"0": "not_equivalent", "1": "equivalent"}
    labels = tuple(label_meanings)
    metrics = ("f1", "accuracy")
    defaults = Defaults(epochs=5)

    def _split_parts(self, data: Any, lone_split: str = "train") -> dict[str, list[Part]]:
        parts = super()._split_parts(data, lone_split)
        train, dev = (parts.get(split, [None])[0] for split in ("train", "dev"))
        if (
            isinstance(train, FilePart)
            and isinstance(dev, FilePart)
            and dev.path.name.endswith("dev_ids.tsv")
        ):
            # Microsoft's train file holds the dev pairs too; GLUE lists them by their two ids.
            share = CustomPart([train.path, dev.path], partial(_share, train.path, dev.path), _share)
            parts["train"] = parts["dev"] = [share]
        return parts


def _share(pairs: Path, dev_ids: Path, options: ReadOptions, notes: Notes) -> Iterator[Example | Rejected]:
    held_out = {tuple(line.split()) for line in read_lines(dev_ids, options.encoding)}
    ids = [tuple(line.split("\t")[1:3]) for line in read_lines(pairs, options.encoding)]
    for item in FilePart(pairs).read(options, notes):
        if (ids[item.line - 1] in held_out) == (options.purpose != "train"):
            yield item
