"""The tables that have a row for each label or threshold."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from wenxin_x_cli.output import table
from wenxin_x_cli.wenxin_commands import scores

if TYPE_CHECKING:
    from wenxin_x import Evaluation

MOST_ROWS = 200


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
