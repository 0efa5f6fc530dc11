"""CoNLL04, as split by Gupta et al. and written for SpERT."""

from wenxin_x.dataset.base import RelationsBaseDataset


class CoNLL04Dataset(RelationsBaseDataset):
    """Four kinds of entity and five relations in news. A triple needs both spans and both types right."""

    name = "conll04"
    credit = (
        "Roth and Yih, CoNLL 2004; split by Gupta et al., COLING 2016; JSON by Eberts and Ulges, ECAI 2020"
    )
    files = {split: (f"{split}.json", f"conll04_{split}.json") for split in ("train", "dev", "test")}
    sizes = {"train": 922, "dev": 231, "test": 288}
    _withheld = "its news text has no stated licence (https://github.com/lavis-nlp/spert fetches the files)"
