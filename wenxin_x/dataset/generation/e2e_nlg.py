"""The E2E NLG Challenge."""

from wenxin_x.data.download import files_at
from wenxin_x.dataset._recipes import GENERATION_MODEL
from wenxin_x.dataset.base import GenerateBaseDataset
from wenxin_x.dataset.declaration import Defaults


class E2EDataset(GenerateBaseDataset):
    """Describe a restaurant from its attributes. An input is scored once, against all its references."""

    name = "e2e_nlg"
    credit = "Novikova, Dušek and Rieser, SIGDIAL 2017 (CC BY-SA 4.0)"
    files = {"train": "trainset.csv", "dev": "devset.csv", "test": ("testset_w_refs.csv", "testset.csv")}
    sizes = {"train": 42_061, "dev": 547, "test": 630}
    downloads = files_at(
        "https://raw.githubusercontent.com/tuetschek/e2e-dataset/master",
        {
            "trainset.csv": "f27d48df45815288ab15619d47a79028c300fbb7f42e373668aba0b98c1d57c6",
            "devset.csv": "fc26b78cdb849c80545f513b223d1e051138b43882eeb79e3eb153e689c864f9",
            "testset_w_refs.csv": "edc8db685e39bb9824d5bd70c18b1c9b0412d14b527aa960e2d1c8251ee15ccd",
        },
    )
    group_references = True
    metrics = ("bleu", "rouge_l")
    defaults = Defaults(model=GENERATION_MODEL, max_length=128, batch_size=32, learning_rate=3e-4)
