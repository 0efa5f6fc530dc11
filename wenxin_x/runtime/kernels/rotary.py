"""Rotary positions in one pass."""

from wenxin_x.runtime.kernels.compiler import Differentiable, Floats, empty, f32, in_order
from wenxin_x.runtime.kernels.threads import spread


@in_order
def _turn(
    start: int,
    stop: int,
    x: Floats,
    angles: tuple[Floats, Floats],
    interleaved: bool,
    way: float,
    out: Floats,
) -> None:
    half, sign = x.shape[2] // 2, f32(way)
    for cell in range(start, stop):
        cosines, sines = angles[0][cell, 0], angles[1][cell, 0]
        for head in range(x.shape[1]):
            own, result = x[cell, head], out[cell, head]
            if interleaved:
                for place in range(len(own)):
                    result[place] = own[place] * cosines[place] + own[place ^ 1] * sines[place] * sign
            else:
                first, second, upper = own[:half], own[half:], result[half:]
                for place in range(half):
                    result[place] = first[place] * cosines[place] + second[place] * sines[place] * sign
                for place in range(half):
                    upper[place] = second[place] * cosines[place] - first[place] * sines[place] * sign


def rotate(x: Floats, *, cosines: Floats, sines: Floats, interleaved: bool) -> Differentiable:
    """As `Ops.rotate`. The gradient is the same turn, the other way."""
    cells, _, width = cosines.shape
    if len(x) != cells or sines.shape != cosines.shape or width % 2:
        raise ValueError("the rotation does not fit the cells")  # a kernel checks no index

    def turned(values: Floats, way: float) -> Floats:
        by_head, out = values.reshape(cells, -1, width), empty(*values.shape)
        spread(
            _turn, cells, values.size, by_head, (cosines, sines), interleaved, way, out.reshape(by_head.shape)
        )
        return out

    return turned(x, 1.0), lambda above: [turned(above, -1.0)]
