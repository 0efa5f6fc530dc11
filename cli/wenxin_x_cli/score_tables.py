"""The tables that have a row for each label or threshold."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wenxin_x_cli.output import table
from wenxin_x_cli.wenxin_commands import scores

if TYPE_CHECKING:
    from wenxin_x import Evaluation

MOST_ROWS = 200
_WORSE_SHOWN, _CELL_WIDTH = 20, 60


def label_table(header: Sequence[str], cells: Mapping[str, Sequence[str]], sizes: Mapping[str, float]) -> str:
    """Of very many labels, those with the largest `sizes` are shown."""
    shown = list(cells)
    if hidden := max(len(shown) - MOST_ROWS, 0):
        shown = sorted(shown, key=lambda label: -sizes[label])[:MOST_ROWS]
    # Quoted where needed, since "good" and "good " can be different labels.
    rows = [
        [label if label.isprintable() and label == label.strip() else repr(label), *cells[label]]
        for label in shown
    ]
    rest = f"\nThese are the commonest. --json also lists the other {hidden:,}." if hidden else ""
    return table(header, rows) + rest if rows else ""


def metric_table(title: str, result: "Evaluation") -> str:
    """A model in int8 is shown beside itself in fp32."""
    if not (unrounded := result.fp32_metrics):
        return scores(title, result.metrics, result.notes)
    rows = [
        [name, f"{value:.4f}", f"{unrounded[name]:.4f}", f"{value - unrounded[name]:+.4f}"]
        for name, value in result.metrics.items()
    ]
    return "\n".join([f"{title}:", table(["metric", "int8", "fp32", "change"], rows), *result.notes])


def class_table(result: "Evaluation") -> str:
    tables = _figures("class", result.classes), _figures("entity type", result.entity_classes)
    return "\n\n".join(filter(None, tables))


def _figures(noun: str, classes: Mapping[str, Mapping[str, float]]) -> str:
    shares = ("precision", "recall", "f1")
    cells = {
        label: [*(f"{row[name]:.4f}" for name in shares), f"{row['support']:,}"]
        for label, row in classes.items()
    }
    sizes = {label: row["support"] for label, row in classes.items()}
    return label_table([noun, *shares, "support"], cells, sizes)


def threshold_table(result: "Evaluation") -> str:
    rows = [
        [f"{value:g}" if name == "threshold" else f"{value:.4f}" for name, value in row.items()]
        for row in result.thresholds
    ]
    return table(list(result.thresholds[0]), rows) if rows else ""


def against_tables(result: "Evaluation") -> list[str]:
    """The differences from an older model, and the classes and rows that got worse."""
    if not (against := result.against):
        return []
    rows = [
        [
            name,
            *(f"{scores[name]:.4f}" for scores in (against["metrics"], result.metrics)),
            f"{each['difference']:+.4f}",
            "{:+.4f} to {:+.4f}".format(*each["interval"]) if each["interval"] else "-",
        ]
        for name, each in against["differences"].items()
    ]
    header = ["metric", "old", "new", "difference", f"{against['level']:.0%} interval"]
    summary = [f"Against {against['model']}:", table(header, rows), *_verdict(against), *against["notes"]]
    classes = [
        [each["label"], f"{each['old']:.4f}", f"{each['new']:.4f}", f"{each['support']:,}"]
        for each in against["worse_classes"]
    ]
    worse = [
        [
            f"{each['file']}:{each['line']}",
            *(_cell(each[name]) for name in ("text", "expected", "old", "new")),
        ]
        for each in against["worse_rows"]
    ]
    sections = ["\n".join(summary)]
    if result.classes:
        title = f"Classes whose f1 fell: {len(classes):,}."
        sections.append(_worst(title, ["class", "old", "new", "support"], classes))
    title = f"Rows that got worse: {len(worse):,}; better: {against['better_rows']:,}."
    return [*sections, _worst(title, ["place", "text", "expected", "old", "new"], worse)]


def _verdict(against: Mapping[str, Any]) -> list[str]:
    if not against["interval"]:
        return []
    low, high = against["interval"]
    if low <= 0 <= high:
        return [f"These rows cannot tell the two models' {against['metric']} apart."]
    return [f"The new model's {against['metric']} is {'higher' if low > 0 else 'lower'}, beyond chance."]


def _cell(value: Any) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else str(value) or "(nothing)"
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 1] + "…"


def _worst(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rest = f"\n--json also lists the other {len(rows) - _WORSE_SHOWN:,}." * (len(rows) > _WORSE_SHOWN)
    return f"{title}\n{table(header, rows[:_WORSE_SHOWN])}{rest}" if rows else title
