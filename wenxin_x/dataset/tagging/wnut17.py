"""The W-NUT 2017 shared task."""

from wenxin_x.data.download import files_at
from wenxin_x.dataset.base import TaggingBaseDataset
from wenxin_x.dataset.declaration import Defaults


class WNUT17Dataset(TaggingBaseDataset):
    """Rare and emerging entities in social media."""

    name = "wnut17"
    credit = "Derczynski, Nichols, van Erp and Limsopatham, W-NUT 2017 (CC BY 4.0)"
    files = {"train": "wnut17train.conll", "dev": "emerging.dev.conll", "test": "emerging.test.annotated"}
    sizes = {"train": 3394, "dev": 1009, "test": 1287}
    downloads = files_at(
        "https://raw.githubusercontent.com/leondz/emerging_entities_17/master",
        {
            "wnut17train.conll": "731820e13f71af324c6b55a1575ec2ce59fbaa2a0806f8f0400b98d56cd6a7a5",
            "emerging.dev.conll": "e053b752b8155113ca66e7db08af5f2f5f43ab993694e4774f1ec5bad42312d8",
            "emerging.test.annotated": "2aa79b764e56ec9264a1b30fdd9b70195bd00ff400b62edd8f399d5f13c178f0",
        },
    )
    metrics = ("f1",)
    defaults = Defaults(learning_rate=5e-5)
