"""Yelp reviews, with five classes or two."""

from wenxin_x.dataset.base import CLSBaseDataset
from wenxin_x.dataset.declaration import Defaults


class YelpFullDataset(CLSBaseDataset):
    """How many stars a review gave."""

    name = "yelp_full"
    credit = "Yelp Dataset Challenge; Zhang, Zhao and LeCun, NeurIPS 2015"
    files = {"train": "train.csv", "test": "test.csv"}
    sizes = {"train": 650_000, "test": 50_000}
    _hub_copy = "hf:Yelp/yelp_review_full"
    column_names = ("label", "text")
    label_meanings = {"1": "1 star", "2": "2 stars", "3": "3 stars", "4": "4 stars", "5": "5 stars"}
    labels = tuple(label_meanings)
    _hub_labels = {"2 star": "2"}
    metrics = ("accuracy",)
    defaults = Defaults(max_length=256)


class YelpPolarityDataset(CLSBaseDataset):
    """Whether a review is unfavourable or favourable."""

    name = "yelp_polarity"
    credit = "Yelp Dataset Challenge; Zhang, Zhao and LeCun, NeurIPS 2015"
    files = {"train": "train.csv", "test": "test.csv"}
    sizes = {"train": 560_000, "test": 38_000}
    _hub_copy = "hf:fancyzhx/yelp_polarity"
    column_names = ("label", "text")
    label_meanings = {"1": "negative", "2": "positive"}
    labels = tuple(label_meanings)
    metrics = ("accuracy",)
    defaults = Defaults(max_length=256)
