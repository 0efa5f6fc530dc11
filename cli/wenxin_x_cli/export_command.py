"""export."""

from pathlib import Path
from typing import Annotated, Any, cast

import typer

from wenxin_x_cli.output import Outcome, command, table
from wenxin_x_cli.wenxin_commands import Plugins, load_classes


def _exact_line(check: dict[str, Any]) -> str:
    answers = (
        "one answer differs, as a near tie can" if check["differing_answers"] else "every answer is the same"
    )
    return f"Logits differ by at most {check['max_logit_difference']:.1e}; {answers}."


def _rounded_lines(check: dict[str, Any]) -> list[str]:
    probed = f"In int8, their logits are off by {check['logit_error']:.1%} of their size."
    if not (dev := check["dev"]):
        return [
            probed,
            "Its agreement on dev is unknown: this model has no dev split in the cache. To measure what it "
            "loses, run `wenxin-x evaluate` with --task or --data, on the export and on the model.",
        ]
    count, share = dev["examples"], dev["agreement"]
    part = (
        f"{count:,} of the {dev['split_examples']:,}" if count < dev["split_examples"] else f"the {count:,}"
    )
    same = (
        "" if share is None else f", {round(share * count):,} answers ({share:.1%}) are the same as in fp32"
    )
    rows = [
        [name, f"{own:.4f}", f"{dev['int8'][name]:.4f}", f"{dev['int8'][name] - own:+.4f}"]
        for name, own in dev["fp32"].items()
    ]
    return [
        probed,
        f"On {part} examples of {dev['data']}{same}:",
        table(["metric", "fp32", "int8", "change"], rows),
    ]


@command
def export(
    run: Annotated[
        str, typer.Argument(help="A run folder, or the folder or id of a fine-tuned or sentence model.")
    ],
    format: Annotated[str, typer.Option(help="paddle, onnx, hf, or peft for a LoRA run's adapter.")],
    output: Annotated[Path, typer.Option(help="A new folder.")],
    backend: Annotated[
        str | None,
        typer.Option(help="Computes the predictions that the export must match.", show_default="the run's"),
    ] = None,
    precision: Annotated[
        str, typer.Option(help="fp32, or int8 for a smaller and faster onnx graph, which is compared on dev.")
    ] = "fp32",
    plugin: Plugins = None,
) -> Outcome:
    """Write a model folder or an adapter, checked against the run's own predictions."""
    import wenxin_x
    from wenxin_x.exporting.verification import ExportMismatchError

    load_classes(plugin)
    try:
        done = wenxin_x.export(
            run, format=format, output=output, backend=backend, precision=cast(Any, precision)
        )
    except ExportMismatchError as error:
        return Outcome({"verified": False, "format": format, "error": str(error)}, str(error), status=1)
    check = done.check
    lines = [
        f"Checked against the run on {check['backend']}, with {check['texts']} texts "
        f"({check['real_texts']} from its data) at batch sizes {', '.join(map(str, check['batch_sizes']))}.",
        *(_rounded_lines(check) if "dev" in check else [_exact_line(check)]),
    ]
    if "transformers_difference" in check:
        difference, needed = check["transformers_difference"], "PEFT" if format == "peft" else "PyTorch"
        lines.append(
            f"Transformers did not run it, because {needed} is not installed."
            if difference is None
            else f"In Transformers, logits differ by at most {difference:.1e}."
        )
    summary = {"verified": True, "format": format, "path": str(done.path), "check": check}
    return Outcome(summary, "\n".join([*lines, f"Exported to {done.path}"]))
