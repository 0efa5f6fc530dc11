"""Products in int8, and the rest of a pass that makes them. No row's result depends on the other rows."""

from wenxin_x.runtime.kernels.int8.products import product
from wenxin_x.runtime.kernels.int8.tile import has_int8_instructions
from wenxin_x.runtime.kernels.int8.weights import Packed, pack

__all__ = ["Packed", "has_int8_instructions", "pack", "product"]
