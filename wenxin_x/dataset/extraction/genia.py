"""The GENIA corpus."""

from wenxin_x.dataset.base import SpansBaseDataset


class GENIADataset(SpansBaseDataset):
    """Five kinds of entity in biomedical abstracts, often one inside another. Offsets count words."""

    name = "genia"
    credit = "Kim, Ohta, Tateisi and Tsujii, GENIA corpus, 2003 (annotations CC BY 3.0); Yan et al., ACL 2023"
    files = {split: f"{split}.jsonlines" for split in ("train", "dev", "test")}
    _withheld = (
        "its abstracts may be under their publishers' copyright (https://github.com/yhcc/CNN_Nested_NER has "
        "the files in preprocess/outputs/genia)"
    )
