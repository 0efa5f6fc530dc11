"""Options that several commands take. Unset ones are None, so that the library's defaults apply."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer

from wenxin_x_cli.repeats import one_or_several


def _data(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Data", show_default=False, **more)


def _training(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Training", show_default=False)


def _decoding(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Decoding", show_default=False)


Task = Annotated[str | None, _data("A built-in set, or a family for your own files; see `wenxin-x tasks`.")]
MaxLength = Annotated[int | None, _data("Tokens in a row; longer texts are cut or become windows.")]
DocStride = Annotated[int | None, _data("Tokens from one window's start to the next.")]
Prefix = Annotated[str | None, _data("Text put before each source in generation, or each text in embedding.")]
LabelMap = Annotated[
    str | None, typer.Option(help="The data's label for each of the model's: LABEL_0=bad,LABEL_1=good.")
]


def pairs(option: str, value: str) -> dict[str, str]:
    from wenxin_x import ConfigError

    parts = [item.partition("=") for item in value.split(",")]
    if not all(equals for _, equals, _ in parts):
        raise ConfigError(f"{option} is {value!r}.\nFix: give NAME=VALUE pairs, separated by commas.")
    return {name: setting for name, _, setting in parts}


@dataclass(frozen=True, kw_only=True)
class _Options:
    def given(self) -> dict[str, Any]:
        """Return the options that the user set, as keywords for the library."""
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class TableOptions(_Options):
    """How a table is read, for every command that reads one."""

    encoding: Annotated[str | None, _data("The files' encoding, if it is not UTF-8; for example gbk.")] = None
    text: Annotated[str | None, _data("The column that holds the text.")] = None
    header: Annotated[
        bool | None,
        _data("Whether the first row names the columns; else it is inferred.", "--header/--no-header"),
    ] = None
    delimiter: Annotated[str | None, _data("What separates the columns: any string, such as _!_.")] = None
    sheet: Annotated[str | None, _data("A workbook's sheet, by name or by number from 1.")] = None


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(TableOptions):
    """The same, where a row may hold more than one text."""

    text_pair: Annotated[str | None, _data("The column that holds the second text.")] = None
    label_separator: Annotated[str | None, _data("Between several labels in one cell; a comma.")] = None


@dataclass(frozen=True, kw_only=True)
class SourceOptions(ReadingOptions):
    """Which files to read, and how."""

    task: Task = None
    data: Annotated[str | None, _data("A folder of splits, one file, `sample` or `hf:ID`.")] = None
    dev: Annotated[str | None, _data("A dev file.")] = None
    label: Annotated[
        Any,
        _data(
            "The column that holds the label or target. Repeat it for a column a label, or for levels.",
            parser=one_or_several,
            metavar="COLUMN",
        ),
    ] = None
    text_negative: Annotated[str | None, _data("The column of a worse match, for ranking or embedding.")] = (
        None
    )
    labels: Annotated[str | None, _data("Every label, separated by commas; else those in train.")] = None
    repair_answers: Annotated[
        bool | None, _data("Move a wrong answer offset to the nearest match.", "--repair-answers")
    ] = None
    skip_bad_rows: Annotated[bool | None, _data("Drop and count malformed rows.", "--skip-bad-rows")] = None
    corrections: Annotated[
        str | None,
        _data("A table from `suspects`, filled in. Its labels replace the data's.", metavar="FILE"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class DataOptions(SourceOptions):
    """All that decides a cache entry: `open_dataset(**options.given())`."""

    task: Annotated[str, _data("A built-in set, or a family for your own files; see `wenxin-x tasks`.")]
    model: Annotated[
        str | None,
        _data("A hub id, modelscope:ID, an ERNIE's name, a folder, or bow, cnn, lstm, bilstm-crf, seq2seq."),
    ] = None
    tokenizer: Annotated[
        str | None, _data("raw, spacy, cn-char, a hub id or a folder; else the model's.")
    ] = None
    dev_fraction: Annotated[
        float | None, _data("Share of train held out if there is no dev; 0.1, or 0 with --few-shot.")
    ] = None
    max_length: MaxLength = None
    doc_stride: DocStride = None
    max_target_length: Annotated[
        int | None, _data("Tokens in a generation target or a chat's last reply.")
    ] = None
    prefix: Prefix = None
    query_prompt: Annotated[
        str | None, _data("Text put before each query in embedding; else the model's.")
    ] = None
    document_prompt: Annotated[
        str | None, _data("Text put before each answer and negative in embedding.")
    ] = None
    allow_unknown_targets: Annotated[
        bool | None, _data("Go on though the tokenizer cannot write many targets.", "--allow-unknown-targets")
    ] = None
    separate_pair: Annotated[
        bool | None, _data("Encode a pair's texts apart, for Siamese towers.", "--separate-pair")
    ] = None


@dataclass(frozen=True, kw_only=True)
class BackendOptions(_Options):
    backend: Annotated[
        str | None, typer.Option(help="paddle, mindspore or torch.", show_default="paddle")
    ] = None
    device: Annotated[str | None, typer.Option(help="auto, cpu, gpu or ascend.", show_default="auto")] = None


@dataclass(frozen=True, kw_only=True)
class RecipeOptions(_Options):
    """What decides a run's result."""

    epochs: Annotated[int | None, _training("Passes over the training data.")] = None
    max_steps: Annotated[int | None, _training("Train for this many steps instead.")] = None
    batch_size: Annotated[int | None, _training("Rows in one optimiser step.")] = None
    accumulate: Annotated[int | None, _training("Split each batch into this many parts, to save memory.")] = (
        None
    )
    learning_rate: Annotated[float | None, _training("The peak rate.")] = None
    warmup: Annotated[float | None, _training("Share of the steps in which the rate rises; 0.1.")] = None
    weight_decay: Annotated[float | None, _training("AdamW's decay; 0.01.")] = None
    schedule: Annotated[str | None, _training("The rate after the warm-up: linear, cosine or constant.")] = (
        None
    )
    freeze: Annotated[
        str | None, _training("Leave unchanged: embeddings, encoder, or the lowest N layers.")
    ] = None
    lora: Annotated[int | None, _training("LoRA's rank: only its factors and the head train.")] = None
    lora_alpha: Annotated[float | None, _training("Scales LoRA's change by alpha / rank; 16.")] = None
    lora_targets: Annotated[
        str | None, _training("The layers that LoRA adapts, such as query,value; else every linear one.")
    ] = None
    label_smoothing: Annotated[float | None, _training("Share of each target spread over all labels; 0.")] = (
        None
    )
    dropout: Annotated[float | None, _training("Replaces every dropout rate of the model.")] = None
    seed: Annotated[int | None, _training("Decides new weights, data order and dropout; 42.")] = None
    metric: Annotated[str | None, _training("The dev metric that picks the best model.")] = None
    eval_every: Annotated[int | None, _training("Steps between evaluations; else one epoch.")] = None
    patience: Annotated[int | None, _training("Stop after this many evaluations without a gain.")] = None
    class_weights: Annotated[str | None, _training("`balanced`, or pairs such as spam=3,ham=1.")] = None
    few_shot: Annotated[
        bool | None, _training("Classify from a few rows a label, with a sentence model.", "--few-shot")
    ] = None
    hard_negatives: Annotated[
        int | None, _training("In embedding, wrong answers to mine for each query with the starting model.")
    ] = None
    crf: Annotated[bool | None, _training("Put a CRF on a tagger.", "--crf")] = None
    vectors: Annotated[str | None, _training("word2vec or GloVe text that bow, cnn or lstm starts from.")] = (
        None
    )

    def parsed(self) -> dict[str, Any]:
        """Like `given`, with lists of pairs as mappings."""
        options = self.given()
        if self.class_weights not in (None, "balanced"):
            options["class_weights"] = pairs("--class-weights", options["class_weights"])
        return options


@dataclass(frozen=True, kw_only=True)
class TrainOptions(RecipeOptions):
    layers: Annotated[int | None, _training("Keep only this many of a pretrained encoder's layers.")] = None
    save_every: Annotated[int | None, _training("Steps between checkpoints; else ten minutes.")] = None
    precision: Annotated[
        str | None, _training("fp32 (the default), bf16, auto, on a GPU fp16, or with --lora on a CPU int8.")
    ] = None
    recompute: Annotated[
        bool | None, _training("Repeat each layer's forward pass in place of storing it.", "--recompute")
    ] = None
    workers: Annotated[int | None, _training("Processes that share each batch, through Paddle Fleet.")] = None
    shard: Annotated[bool | None, _training("Split the optimiser's state among the workers.", "--shard")] = (
        None
    )
    tensorboard: Annotated[
        bool | None, _training("Also log the curves to RUN/tensorboard.", "--tensorboard")
    ] = None
    report_language: Annotated[str | None, _training("The language of report.html: en or zh.")] = None


@dataclass(frozen=True, kw_only=True)
class RunningOptions(BackendOptions):
    """How any model is run: `wenxin_x.load(model, **options.given())`."""

    batch_size: Annotated[int | None, typer.Option(help="The most rows in one batch.")] = None
    precision: Annotated[
        str | None,
        typer.Option(help="fp32 (the default), bf16, auto for the faster of the two, or on a CPU int8."),
    ] = None
    max_length: MaxLength = None
    workers: Annotated[
        int | None, typer.Option(help="Processes that share the inputs, through Paddle Fleet.")
    ] = None
    split_model: Annotated[
        bool | None, typer.Option("--split-model", help="The workers share the weights, and not the inputs.")
    ] = None

    def given(self) -> dict[str, Any]:
        """Under fleetrun, every worker runs the same command, so all of them take part."""
        from wenxin_x.runtime.host import keep_freed_memory
        from wenxin_x.runtime.team import launched_workers

        keep_freed_memory()  # this process is ours, unlike a program that calls `load`
        launched = launched_workers()
        return ({"workers": launched} if launched > 1 else {}) | super().given()


@dataclass(frozen=True, kw_only=True)
class LoadOptions(RunningOptions):
    """The same, with how its answers are decoded."""

    doc_stride: DocStride = None
    prefix: Prefix = None
    beams: Annotated[int | None, _decoding("Beam width; 1 is greedy.")] = None
    max_new_tokens: Annotated[int | None, _decoding("The most tokens to generate.")] = None
    temperature: Annotated[
        float | None, _decoding("Sample texts; higher is more varied, and 0 is greedy.")
    ] = None
    top_p: Annotated[float | None, _decoding("Sample among the likeliest tokens that sum to this share.")] = (
        None
    )
    seed: Annotated[int | None, _decoding("Decides what is sampled; 42.")] = None
    max_answer_tokens: Annotated[
        int | None, _decoding("The most tokens in an answer; 30, or 200 for dureader.")
    ] = None
    no_answer: Annotated[bool | None, _decoding("Let a question go unanswered.", "--no-answer")] = None
