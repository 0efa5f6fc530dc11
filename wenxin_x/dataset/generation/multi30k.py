"""Multi30k, as line-aligned files."""

from wenxin_x.dataset._recipes import GENERATION_MODEL
from wenxin_x.dataset.base import GenerateBaseDataset
from wenxin_x.dataset.declaration import Defaults


class Multi30kDataset(GenerateBaseDataset):
    """Image captions from English to German; text="de", label="en" turns it round."""

    name = "multi30k"
    credit = "Elliott, Frank, Sima'an and Specia, 2016; English from Flickr30K (non-commercial)"
    files = {"train": "train.*", "dev": "val.*", "test": "test_2016_flickr.*"}
    sizes = {"train": 29_000, "dev": 1014, "test": 1000}
    text = "en"
    label = "de"
    metrics = ("bleu", "rouge_l")
    defaults = Defaults(model=GENERATION_MODEL, max_length=128, batch_size=32, learning_rate=3e-4)
