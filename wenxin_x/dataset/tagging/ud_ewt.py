"""The English Web Treebank of Universal Dependencies, in CoNLL-U."""

from wenxin_x.dataset.base import TaggingBaseDataset
from wenxin_x.dataset.declaration import Defaults


class UDEWTDataset(TaggingBaseDataset):
    """Universal parts of speech; label="xpos" or "deprel" reads another column."""

    name = "ud_ewt"
    credit = "Silveira et al., LREC 2014, and UD contributors (annotations CC BY-SA 4.0)"
    files = {"train": "*-ud-train.conllu", "dev": "*-ud-dev.conllu", "test": "*-ud-test.conllu"}
    sizes = {"train": 12_544, "dev": 2001, "test": 2077}
    metrics = ("accuracy",)
    defaults = Defaults(learning_rate=5e-5)
