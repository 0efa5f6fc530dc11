"""A user's code. Its bytecode, constants and docstrings are in the recorded keys, so do not edit it."""

import json
import re
from pathlib import Path

import wenxin_x
from wenxin_x.dataset import CLSBaseDataset
from wenxin_x.dataset.declaration import Defaults, Example, Rejected
from wenxin_x.dataset.pair_classification import CMNLIDataset
from wenxin_x.wenxin import BasicDataSetReader, FieldReader, MaxTruncation, Tokenizer, register

VOWELS = re.compile("[aeiou]")


def generate_rows():
    for number in range(4):
        yield {"text": f"row {number}", "label": number % 2}


def without_vowels(text):
    return VOWELS.sub("_", text)


def strict_clean(text):
    if not text:
        raise wenxin_x.DataError("no text")
    return text


class Declared(CLSBaseDataset):
    name = "tickets"
    files = {"train": "reviews.tsv", "dev": "reviews.csv"}  # noqa: RUF012
    text = "text"
    label = ("mood", "label")
    labels = ("good", "bad")
    label_meanings = {"good": "praise"}  # noqa: RUF012
    known_faults = ("empty",)
    quoted_tsv = True
    defaults = Defaults(max_length=16)


class Reads(CLSBaseDataset):
    def read(self, path):
        for number, line in enumerate(path.read_text(self.encoding).splitlines(), 1):
            if number == 1:
                yield Rejected(str(path), number, "the header", expected=True)
            else:
                yield Example(*line.split("\t"))


class Adjusts(CLSBaseDataset):
    ending = " !"

    def adjust(self, example):
        return example._replace(text=self.marked(example.text))

    def marked(self, text):
        return text + self.ending


class AdjustsWithSuper(CLSBaseDataset):
    def adjust(self, example):
        return super().adjust(example._replace(text=example.text.upper()))


class AdjustsWithModule(CLSBaseDataset):
    def adjust(self, example):
        if not example.text:
            raise wenxin_x.DataError("no text")
        return example


class AdjustsFromFile(CLSBaseDataset):
    # The file's `read` shares its name with a method of the base, which so enters the key.
    def adjust(self, example):
        with Path(example.file).open(encoding="utf-8") as file:
            return example._replace(text=file.read(4) + example.text)


class AdjustsBuiltIn(CMNLIDataset):
    def adjust(self, example):
        return super().adjust(example._replace(text=example.text.upper()))


class InheritsAdjust(CMNLIDataset):
    name = "my_nli"


@register
class ReleasedTokenizer(Tokenizer):
    defaults = {"skip": " "}  # noqa: RUF012

    def tokenize(self, text):
        return [character for character in text if character != self.params["skip"]]


@register
class ReleasedFieldReader(FieldReader):
    def encode(self, cell):
        return self.truncate(self.to_ids(cell.lower()))


@register
class ReleasedFieldReaderWithSuper(FieldReader):
    def encode(self, cell):
        return super().encode(cell)[MaxTruncation.KEEP_HEAD.value :]


@register
class ReleasedReader(BasicDataSetReader):
    def read_file(self, path):
        with path.open(encoding=self.encoding) as lines:
            for number, line in enumerate(lines, 1):
                row = json.loads(line)
                yield number, [row[name] for name in self.names]
