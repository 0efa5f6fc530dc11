"""The side of Transformers on PyTorch in model_speed.py, written as its users would."""

import json
import time
from pathlib import Path

import chat_decoding
import speed_common as common
import torch
import transformers


class StepClock(transformers.TrainerCallback):
    def __init__(self):
        self.ends = []

    def on_step_end(self, *_, **__):
        self.ends.append(time.perf_counter())

    def result(self, given):
        return {"rate": given.batch * given.steps / (self.ends[-1] - self.ends[given.warm_up - 1])}


def _arguments(kind, given, **options):
    return kind(
        given.folder,
        per_device_train_batch_size=given.batch,
        learning_rate=common.RATE,
        weight_decay=0.01,
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
        **options,
    )


def _trainer(given, model, rows, collator, clock, **options):
    arguments = _arguments(transformers.TrainingArguments, given, **options)
    transformers.Trainer(
        model, arguments, data_collator=collator, train_dataset=rows, callbacks=[clock]
    ).train()


def _with_lora(model, rank, task):
    import peft

    config = peft.LoraConfig(task_type=task, r=rank, lora_alpha=16, target_modules="all-linear")
    return peft.get_peft_model(model, config)


def train(given):
    stored = json.loads(Path(given.folder, "batches.json").read_text())
    columns = stored["grouped" if hasattr(given, "grouped") else "padded"]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    kind, collator = (
        (transformers.AutoModelForTokenClassification, transformers.DataCollatorForTokenClassification)
        if isinstance(rows[0]["labels"], list)
        else (transformers.AutoModelForSequenceClassification, transformers.DataCollatorWithPadding)
    )
    if stored["labels"]:
        model = kind.from_pretrained(given.model, num_labels=stored["labels"])
    else:
        kind, collator = transformers.AutoModelForCausalLM, transformers.DataCollatorForSeq2Seq
        model = kind.from_pretrained(given.model, dtype="float32", use_cache=False)
    if given.lora:
        model = _with_lora(model, given.lora, "SEQ_CLS" if stored["labels"] else "CAUSAL_LM")
    clock = StepClock()
    _trainer(
        given,
        model,
        rows,
        collator(transformers.AutoTokenizer.from_pretrained(given.model)),
        clock,
        max_steps=given.warm_up + given.steps,
        train_sampling_strategy="sequential",
        bf16=hasattr(given, "bf16"),
    )
    return clock.result(given)


def train_on_pairs(given):
    import datasets
    import sentence_transformers as theirs
    from sentence_transformers.base.sampler import DefaultBatchSampler
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

    model, clock = theirs.SentenceTransformer(given.model, device="cpu"), StepClock()
    arguments = _arguments(
        theirs.SentenceTransformerTrainingArguments,
        given,
        max_steps=given.warm_up + given.steps,
        batch_sampler=lambda rows, **options: DefaultBatchSampler(range(len(rows)), **options),
    )
    rows = datasets.Dataset.from_list(json.loads(Path(given.folder, "pairs.json").read_text()))
    theirs.SentenceTransformerTrainer(
        model, arguments, train_dataset=rows, loss=MultipleNegativesRankingLoss(model), callbacks=[clock]
    ).train()
    return clock.result(given)


def embed(given):
    from sentence_transformers import SentenceTransformer

    model, texts = SentenceTransformer(given.model, device="cpu"), common.texts_to_embed(given.task)
    model.encode(texts[:16])
    started = time.perf_counter()
    vectors = model.encode(texts)
    return {"rate": len(texts) / (time.perf_counter() - started), "outputs": vectors.argmax(1).tolist()}


def start(given):
    import datasets

    class Clock(transformers.TrainerCallback):
        def on_step_begin(self, *_, **__):
            common.finish({"rate": 1 / (time.time() - given.now)})

    tokenizer = transformers.AutoTokenizer.from_pretrained(given.model)
    table = {"delimiter": "\t", "quoting": 3, "column_names": ["source", "label", "mark", "sentence"]}
    files = str(common.DATA / "cola/train.tsv")
    rows = datasets.load_dataset("csv", data_files=files, cache_dir=given.folder, split="train", **table)
    rows = rows.map(lambda batch: tokenizer(batch["sentence"], truncation=True), batched=True)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(given.model)
    _trainer(given, model, rows, transformers.DataCollatorWithPadding(tokenizer), Clock())


def add_head(given):
    """A classifier whose head is random costs what a trained one does."""
    path = Path(given.folder, "classifier")
    for kind in (transformers.AutoModelForSequenceClassification, transformers.AutoTokenizer):
        kind.from_pretrained(given.model).save_pretrained(path)
    return {"path": str(path)}


def _batches(given, tokenizer, encoded, size):
    """Yield row numbers and their padded batch."""
    order = list(range(len(encoded["input_ids"])))
    if hasattr(given, "grouped"):
        order.sort(key=lambda row: -len(encoded["input_ids"][row]))
    for first in range(0, len(order), size):
        rows = order[first : first + size]
        columns = {name: [encoded[name][row] for row in rows] for name in tokenizer.model_input_names}
        yield rows, tokenizer.pad(columns, return_tensors="pt")


def _predict(given, kind, inputs, predict):
    tokenizer, model = (each.from_pretrained(given.model) for each in (transformers.AutoTokenizer, kind))
    with torch.inference_mode():
        predict(tokenizer, model, inputs[:16])
        started = time.perf_counter()
        outputs = predict(tokenizer, model, inputs)
    rate = len(inputs) / (time.perf_counter() - started)
    return {"rate": rate, "outputs": [outputs[number] for number in range(len(inputs))]}


def classify(given):
    def predict(tokenizer, model, texts):
        return {
            row: model.config.id2label[best]
            for rows, batch in _batches(given, tokenizer, tokenizer(texts), common.BATCH)
            for row, best in zip(rows, model(**batch).logits.argmax(1).tolist(), strict=True)
        }

    return _predict(given, transformers.AutoModelForSequenceClassification, common.sentences(), predict)


def answer(given):
    def predict(tokenizer, model, pairs):
        contexts, questions = map(list, zip(*pairs, strict=True))
        windows = {"truncation": "only_second", "stride": 128, "return_overflowing_tokens": True}
        encoded = tokenizer(questions, contexts, max_length=common.WINDOW, **windows)
        best = {}
        for rows, batch in _batches(given, tokenizer, encoded, common.ANSWER_BATCH):
            output = model(**batch)
            for row, starts, ends in zip(rows, output.start_logits, output.end_logits, strict=True):
                inside = [place for place, part in enumerate(encoded.sequence_ids(row)) if part == 1]
                scores = starts[inside, None] + ends[inside]
                allowed = torch.ones_like(scores).triu().tril(common.ANSWER_TOKENS - 1).bool()
                score, place = scores.masked_fill(~allowed, -1e9).flatten().max(0)
                first, last = (encoded[row].offsets[inside[end]] for end in divmod(int(place), len(inside)))
                owner = encoded["overflow_to_sample_mapping"][row]
                found = float(score), contexts[owner][first[0] : last[1]]
                best[owner] = max(best.get(owner, found), found)
        return {owner: text for owner, (_, text) in best.items()}

    return _predict(
        given, transformers.AutoModelForQuestionAnswering, common.questions(given.inputs), predict
    )


def translate(given):
    def predict(tokenizer, model, texts):
        encoded, outputs = tokenizer([common.PREFIX + text for text in texts]), {}
        for rows, batch in _batches(given, tokenizer, encoded, common.TRANSLATE_BATCH):
            ids = model.generate(**batch, max_new_tokens=common.NEW_TOKENS, num_beams=1, do_sample=False)
            outputs |= zip(rows, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True)
        return outputs

    return _predict(given, transformers.AutoModelForSeq2SeqLM, common.sources(4 * given.inputs), predict)


def decode(given):
    answer = chat_decoding.peer(given.model, common.NEW_TOKENS)
    return common.repeated(given, answer, chat_decoding.PROMPTS, count=common.tokens_of(given.model))


def peak(_):
    square = torch.rand(common.SQUARE, common.SQUARE)
    return common.best_product(lambda: square @ square)


if __name__ == "__main__":
    common.serve(globals())
