"""export."""

from pathlib import Path
from typing import Annotated

import typer

from wenxin_x_cli.output import Outcome, command
from wenxin_x_cli.wenxin_commands import Plugins, load_classes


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
    plugin: Plugins = None,
) -> Outcome:
    """Write a model folder or an adapter, checked against the run's own predictions."""
    import wenxin_x
    from wenxin_x.exporting.verification import ExportMismatchError

    load_classes(plugin)
    try:
        done = wenxin_x.export(run, format=format, output=output, backend=backend)
    except ExportMismatchError as error:
        return Outcome({"verified": False, "format": format, "error": str(error)}, str(error), status=1)
    check = done.check
    lines = [
        f"Checked against the run on {check['backend']}, with {check['texts']} texts "
        f"({check['real_texts']} from its data) at batch sizes {', '.join(map(str, check['batch_sizes']))}.",
        f"Logits differ by at most {check['max_logit_difference']:.1e}; "
        + (
            "one answer differs, as a near tie can."
            if check["differing_answers"]
            else "every answer is the same."
        ),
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
