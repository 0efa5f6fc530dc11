"""The W-NUT 2017 shared task."""

from wenxin_x.dataset.base import TaggingBaseDataset
from wenxin_x.dataset.declaration import Defaults


class WNUT17Dataset(TaggingBaseDataset):
    """Rare and emerging entities in social media."""

    name = "wnut17"
    credit = "Derczynski, Nichols, van Erp and Limsopatham, W-NUT 2017 (CC BY 4.0)"
    files = {"train": "wnut17train.conll", "dev": "emerging.dev.conll", "test": "emerging.test.annotated"}
    sizes = {"train": 3394, "dev": 1009, "test": 1287}
    metrics = ("f1",)
    defaults = Defaults(learning_rate=5e-5)
