"""The E2E NLG Challenge."""

from wenxin_x.dataset._recipes import GENERATION_MODEL
from wenxin_x.dataset.base import GenerateBaseDataset
from wenxin_x.dataset.declaration import Defaults


class E2EDataset(GenerateBaseDataset):
    """Describe a restaurant from its attributes. An input is scored once, against all its references."""

    name = "e2e_nlg"
    credit = "Novikova, Dušek and Rieser, SIGDIAL 2017 (CC BY-SA 4.0)"
    files = {"train": "trainset.csv", "dev": "devset.csv", "test": ("testset_w_refs.csv", "testset.csv")}
    sizes = {"train": 42_061, "dev": 547, "test": 630}
    group_references = True
    metrics = ("bleu", "rouge_l")
    defaults = Defaults(model=GENERATION_MODEL, max_length=128, batch_size=32, learning_rate=3e-4)
