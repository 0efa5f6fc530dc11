"""AG's corpus of news articles."""

from dataclasses import replace

from wenxin_x.data.formats.options import Purpose, ReadOptions
from wenxin_x.dataset.base import CLSBaseDataset
from wenxin_x.dataset.declaration import Example


class AgNewsDataset(CLSBaseDataset):
    """Topics of news items; the title and the description are read as one text."""

    name = "ag_news"
    credit = "Antonio Gulli; Zhang, Zhao and LeCun, NeurIPS 2015"
    files = {"train": "train.csv", "test": "test.csv"}
    sizes = {"train": 120_000, "test": 7600}
    _hub_copy = "hf:fancyzhx/ag_news"
    column_names = ("label", "text_a", "text_b")
    label_meanings = {"1": "World", "2": "Sports", "3": "Business", "4": "Sci/Tech"}
    labels = tuple(label_meanings)
    metrics = ("accuracy",)

    def _options_for(self, purpose: Purpose) -> ReadOptions:
        options = super()._options_for(purpose)
        # Only a preference: copies on the hub have joined the two already.
        return replace(
            options,
            preferred={
                "text_pair": ("text_b", "description"),
                "text": ("text_a", "title"),
                "label": "class index",
            },
        )

    def adjust(self, example: Example) -> Example:
        if example.text_pair is None:
            return example
        return example._replace(text=f"{example.text}. {example.text_pair}", text_pair=None)
