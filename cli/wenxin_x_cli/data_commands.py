"""tasks, prepare and check. They need no framework, unless `check` is to compare vectors."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wenxin_x_cli.options import BackendOptions, DataOptions
from wenxin_x_cli.output import Outcome, command, table
from wenxin_x_cli.score_tables import label_table

if TYPE_CHECKING:
    from wenxin_x.data.prepared import PreparedData

BAR_WIDTH = 30
LABELS_SHOWN = 20


@command
def tasks() -> Outcome:
    """List the built-in tasks, and the families for your own files."""
    from wenxin_x.dataset.registry import list_tasks
    from wenxin_x.families.base import all_families

    listed = list_tasks()
    rows = [
        [task["name"], task["family"], task["lang"], ", ".join(task["metrics"]), _data_of(task)]
        for task in listed
    ]
    built_in = table(["task", "family", "lang", "metrics", "data"], rows)
    families = {family.name: family.description for family in all_families()}
    own = table(["for your own files", "each example is"], list(families.items()))
    return Outcome({"tasks": listed, "families": list(families)}, f"{built_in}\n\n{own}")


def _data_of(task: dict[str, Any]) -> str:
    if not task["downloads"]:
        return "needs --data" + " (licence)" * bool(task["withheld"])
    return "downloads (hub)" if task["sources"][0].startswith("hf:") else "downloads"


def _prepared(options: dict[str, Any], *, auditing: bool = False) -> "PreparedData":
    from wenxin_x.dataset.options import open_dataset, open_for_audit
    from wenxin_x.model_io.preview import warn_if_unsupported
    from wenxin_x.running.earlier_run import EarlierRun

    earlier = EarlierRun(options.get("model"))  # so that these are the splits that `train` will use
    options = earlier.data_options(options.get("data"), options["task"], options)
    prepared = earlier.informed((open_for_audit if auditing else open_dataset)(**options))._prepare()
    warn_if_unsupported(options.get("model"), options["task"])
    return prepared


@command
def prepare(data: DataOptions) -> Outcome:
    """Tokenise a data set into the cache, unless it is there already."""
    prepared = _prepared(data.given())
    summary = prepared.summary()
    rows = [
        [name, *(f"{count:,}" for count in (*counts.values(), summary["truncated"][name]))]
        for name, counts in summary["splits"].items()
    ]
    lines = [
        f"{prepared.task.name}: {'found in the cache' if prepared.hit else 'prepared'}, key {summary['key']}",
        summary["path"],
        "",
        table(["split", "examples", "rows", "dropped", "truncated"], rows),
    ]
    if labels := prepared.labels:
        more = ", ..." if len(labels) > LABELS_SHOWN else ""
        lines.append(f"\n{len(labels)} labels: {', '.join(labels[:LABELS_SHOWN])}{more}")
    return Outcome(summary, "\n".join(lines))


def _near(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Near-duplicates", show_default=False)


@dataclass(frozen=True, kw_only=True)
class _NearOptions(BackendOptions):
    near_duplicates: Annotated[
        bool | None,
        _near("Also list the dev examples that are nearly the same as one in train.", "--near-duplicates"),
    ] = None
    sentence_model: Annotated[
        str | None, _near("The model that makes the vectors; else one for the language.")
    ] = None
    similarity: Annotated[float | None, _near("The least cosine of two near-duplicates; 0.95.")] = None


@command
def check(data: DataOptions, near: _NearOptions) -> Outcome:
    """Audit a data set before training: labels, lengths, duplicates, overlap and what gets lost."""
    from wenxin_x.data.audit import audit

    prepared = _prepared(data.given(), auditing=True)
    report = audit(prepared)
    if near.near_duplicates or near.sentence_model or near.similarity is not None:
        from wenxin_x.inference.search.near_duplicates import add_near_duplicates

        add_near_duplicates(report, prepared, **replace(near, near_duplicates=None).given())
    splits = report["splits"]
    sections = [_counts(splits), _layouts(splits), _labels(splits), _histogram(splits), _findings(report)]
    return Outcome(report, "\n\n".join(filter(None, sections)))


def _counts(splits: dict[str, Any]) -> str:
    def cell(split: dict[str, Any], name: str) -> str:
        value = split.get(name)
        if value is None:
            return "-"
        return f"{value:.2%}" if isinstance(value, float) else f"{value:,}"

    names = dict.fromkeys(
        name for split in splits.values() for name, value in split.items() if isinstance(value, int | float)
    )
    rows = [[name.replace("_", " "), *(cell(split, name) for split in splits.values())] for name in names]
    return table(["", *splits], rows)


def _layouts(splits: dict[str, Any]) -> str:
    from wenxin_x.data.understanding import example_line

    lines = []
    for name, split in splits.items():
        lines.append(f"{name}: {split['layout']}")
        lines += [f"  {each['place']}: {example_line(each)}" for each in split["first_examples"]]
    lines += dict.fromkeys(note for split in splits.values() for note in split["ignored"])
    return "\n".join(lines)


def _labels(splits: dict[str, Any]) -> str:
    counted = {name: split["labels"] for name, split in splits.items() if split.get("labels")}
    first: dict[str, int] = next(iter(counted.values()), {})
    cells = {label: [f"{counts[label]:,}" for counts in counted.values()] for label in first}
    return label_table(["label", *counted], cells, first)


def _histogram(splits: dict[str, Any]) -> str:
    name, split = next(iter(splits.items()))
    lengths = split["lengths"]
    tallest = max(band["count"] for band in lengths["histogram"])
    rows = [
        [f"{band['from']}-{band['to']}", f"{band['count']:,}", "#" * -(-band["count"] * BAR_WIDTH // tallest)]
        for band in lengths["histogram"]
    ]
    summary = ", ".join(f"{figure} {lengths[figure]:,}" for figure in ("median", "p95", "p99", "max"))
    return f"Tokens in each {name} example, before any cut: {summary}\n" + table(
        ["tokens", "examples", ""], rows
    )


def _findings(report: dict[str, Any]) -> str:
    lines = [f"Warning: {sign['message']}" for sign in report["warnings"]]
    for finding in report["findings"]:
        lines.append(f"{finding['split']}: {finding['what']}: {finding['count']:,}")
        lines += [f"  {place}" for place in finding["places"]]
    return "\n".join(lines) or "Nothing to report."
