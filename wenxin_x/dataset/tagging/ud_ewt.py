"""The English Web Treebank of Universal Dependencies, in CoNLL-U."""

from wenxin_x.data.download import files_at
from wenxin_x.dataset.base import TaggingBaseDataset
from wenxin_x.dataset.declaration import Defaults


class UDEWTDataset(TaggingBaseDataset):
    """Universal parts of speech; label="xpos" or "deprel" reads another column."""

    name = "ud_ewt"
    credit = "Silveira et al., LREC 2014, and UD contributors (annotations CC BY-SA 4.0)"
    files = {"train": "*-ud-train.conllu", "dev": "*-ud-dev.conllu", "test": "*-ud-test.conllu"}
    sizes = {"train": 12_544, "dev": 2001, "test": 2077}
    downloads = files_at(
        "https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/r2.16",
        {
            "en_ewt-ud-train.conllu": "3fb78e2b55482c8ee00caa653af436c88c9e5bc9a73ce26e4ae3ddc79d2b7e7b",
            "en_ewt-ud-dev.conllu": "531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6",
            "en_ewt-ud-test.conllu": "e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd",
        },
    )
    metrics = ("accuracy",)
    defaults = Defaults(learning_rate=5e-5)
