"""The Corpus of Linguistic Acceptability, in GLUE's layout and in its makers' own."""

from collections.abc import Sequence

from wenxin_x.dataset.base import CLSBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download

__all__ = ["CoLADataset", "CoLAPublicDataset", "Coladataset"]


class CoLADataset(CLSBaseDataset):
    """Is the sentence grammatical? The makers' two dev files are read as one split, as in GLUE."""

    name = "cola"
    credit = "Warstadt, Singh and Bowman, Neural Network Acceptability Judgments, TACL 2019"
    files = {
        "train": ("train.tsv", "raw/in_domain_train.tsv", "in_domain_train.tsv"),
        "dev": (
            "dev.tsv",
            "raw/in_domain_dev.tsv + raw/out_of_domain_dev.tsv",
            "in_domain_dev.tsv + out_of_domain_dev.tsv",
        ),
        "test": "test.tsv",
    }
    sizes = {"train": 8551, "dev": 1043, "test": 1063}
    downloads: Sequence[Download] = (
        Download(
            "https://dl.fbaipublicfiles.com/glue/data/CoLA.zip",
            "f212fcd832b8f7b435fb991f101abf89f96b933ab400603bf198960dfc32cbff",
            mirrors=[
                Download("https://bj.bcebos.com/dataset/glue/CoLA.zip", "b178a7c2f397b0433c39c7caf50a3543")
            ],
        ),
    )
    column_names = ("source", "label", "mark", "sentence")
    labels = ("0", "1")
    label_meanings = {"0": "unacceptable", "1": "acceptable"}
    metrics = ("mcc", "accuracy")
    defaults = Defaults(
        model="google-bert/bert-base-cased", max_length=128, batch_size=32, learning_rate=2e-5, epochs=3
    )
    _sample = "acceptability"


class CoLAPublicDataset(CoLADataset):
    """The makers' corrected release, with its two dev files kept apart."""

    name = "cola_public"
    files = {
        "train": ("raw/in_domain_train.tsv", "in_domain_train.tsv"),
        "dev": ("raw/in_domain_dev.tsv", "in_domain_dev.tsv"),
        "dev_out_of_domain": ("raw/out_of_domain_dev.tsv", "out_of_domain_dev.tsv"),
    }
    sizes = {"train": 8551, "dev": 527, "dev_out_of_domain": 516}
    downloads = (
        Download("https://nyu-mll.github.io/CoLA/cola_public_1.1.zip", "9f6d88c3558ec424cd9d66ea03589aba"),
    )


Coladataset = CoLADataset  # as MindText's user guide spells it
