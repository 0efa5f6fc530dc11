"""The English part of CoNLL-2003."""

from wenxin_x.dataset.base import TaggingBaseDataset
from wenxin_x.dataset.declaration import Defaults


class CoNLL2003Dataset(TaggingBaseDataset):
    """Named entities in Reuters news, in IOB1 or BIO; label="pos" or "chunk" reads another column."""

    name = "conll2003"
    credit = "Tjong Kim Sang and De Meulder, CoNLL 2003; text from Reuters"
    files = {"train": "eng.train", "dev": "eng.testa", "test": "eng.testb"}
    sizes = {"train": 14_041, "dev": 3250, "test": 3453}
    _withheld = (
        "Reuters licenses its text only by agreement (https://trec.nist.gov/data/reuters/reuters.html)"
    )
    column_names = ("word", "pos", "chunk", "ner")
    metrics = ("f1",)
    defaults = Defaults(learning_rate=5e-5)
