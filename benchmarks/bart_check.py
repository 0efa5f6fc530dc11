"""The published bart-large-cnn beside Transformers, on one short text and with the model's own settings.

    python benchmarks/bart_check.py

It needs PyTorch, and downloads 1.6 GB. It fails unless both write the same summary.
"""

import json
import sys

import torch
import transformers

import wenxin_x

MODEL = "facebook/bart-large-cnn"
TEXT = (
    "The town council voted on Tuesday to rebuild the old harbour bridge, which has been closed since a "
    "storm damaged it in March. The work will cost four million pounds and take about two years. Until "
    "then, a free ferry will cross the harbour every twenty minutes. Shop owners, who say that trade "
    "has fallen by a third, welcomed the decision but asked for lower rents in the meantime."
)


def theirs():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL)
    with torch.inference_mode():
        [written] = model.generate(**tokenizer(TEXT, return_tensors="pt"))
    return tokenizer.decode(written, skip_special_tokens=True, clean_up_tokenization_spaces=False)


def main():
    texts = {"transformers": theirs(), "wenxin-x": wenxin_x.load(MODEL).predict([TEXT])[0]["output"]}
    print(json.dumps(texts, indent=2))
    if len(set(texts.values())) > 1:
        sys.exit("The summaries differ.")


if __name__ == "__main__":
    main()
