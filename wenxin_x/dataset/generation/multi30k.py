"""Multi30k, as line-aligned files."""

from wenxin_x.data.download import files_at
from wenxin_x.dataset._recipes import GENERATION_MODEL
from wenxin_x.dataset.base import GenerateBaseDataset
from wenxin_x.dataset.declaration import Defaults


class Multi30kDataset(GenerateBaseDataset):
    """Image captions from English to German; text="de", label="en" turns it round."""

    name = "multi30k"
    credit = "Elliott, Frank, Sima'an and Specia, 2016; English from Flickr30K (non-commercial)"
    files = {"train": "train.*", "dev": "val.*", "test": "test_2016_flickr.*"}
    sizes = {"train": 29_000, "dev": 1014, "test": 1000}
    downloads = files_at(
        "https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw",
        {
            "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
            "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
            "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
            "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
            "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
            "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
        },
    )
    text = "en"
    label = "de"
    metrics = ("bleu", "rouge_l")
    defaults = Defaults(model=GENERATION_MODEL, max_length=128, batch_size=32, learning_rate=3e-4)
