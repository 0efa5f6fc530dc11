"""DBpedia's fourteen classes."""

from wenxin_x.dataset._recipes import numbered
from wenxin_x.dataset.base import CLSBaseDataset


class DBpediaDataset(CLSBaseDataset):
    """What kind of thing an abstract describes. The title is not read."""

    name = "dbpedia"
    credit = "Lehmann et al., DBpedia, 2015; Zhang, Zhao and LeCun, NeurIPS 2015"
    files = {"train": "train.csv", "test": "test.csv"}
    sizes = {"train": 560_000, "test": 70_000}
    _hub_copy = "hf:fancyzhx/dbpedia_14"
    column_names = ("label", "title", "content")
    label_meanings = numbered(
        "Company EducationalInstitution Artist Athlete OfficeHolder MeanOfTransportation Building "
        "NaturalPlace Village Animal Plant Album Film WrittenWork",
        start=1,
    )
    labels = tuple(label_meanings)
    metrics = ("accuracy",)
