"""What an inference model's program says of its ERNIE, where the weights' shapes say nothing."""

from typing import Any

from wenxin_x.errors import ConfigError
from wenxin_x.model_io.weights.paddle_program import Program
from wenxin_x.model_io.weights.paddle_saves import PaddleSave
from wenxin_x.wenxin.design import Design


def check_program(save: PaddleSave, design: Design) -> None:
    """Refuse an inference model whose ERNIE differs from the design's in a way that no shape shows."""
    if not (save.program and design.ernie):
        return
    ernie = design.ernie
    ours = {"num_attention_heads": ernie.heads, "hidden_act": ernie.activation, "epsilon": ernie.epsilon}
    for key, value in shown_by(save.program).items():
        if value != ours[key]:
            raise ConfigError(
                f"{save.path} was trained with {key} {value}, and this model has {ours[key]}.\n"
                "Fix: give model.embedding.config_path the file that it was trained with."
            )


def shown_by(program: Program) -> dict[str, Any]:
    """Return the keys of ERNIE's config that the operators show."""
    shown: dict[str, Any] = {}
    # Attention turns [rows, length, heads, width] to have the heads second.
    turns = [each for each in program.named("transpose2") if each.attributes.get("axis") == [0, 2, 1, 3]]
    shapes = [program.shapes.get(name, ()) for each in turns for name in each.inputs.get("X", ())]
    shapes += [each.attributes.get("shape", ()) for each in program.named("reshape2")]
    if heads := [shape[2] for shape in shapes if len(shape) == 4 and shape[2] > 0]:
        shown["num_attention_heads"] = heads[0]
    for first in program.named("gelu", "relu")[:1]:
        shown["hidden_act"] = "gelu_tanh" if first.attributes.get("approximate") else first.type
    if norms := [each for each in program.named("layer_norm") if "epsilon" in each.attributes]:
        shown["epsilon"] = float(f"{norms[0].attributes['epsilon']:.6g}")  # it is stored as a float32
    return shown
