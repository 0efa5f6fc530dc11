"""Rotary positions as Hugging Face's configs state them, in the old spelling and the new."""

from collections.abc import Mapping
from typing import Any

from wenxin_x.architectures.base import require_supported
from wenxin_x.networks.rotary import SCALINGS, Rotary


def read_rotary(foreign: Mapping[str, Any], default_theta: float) -> dict[str, Any]:
    """Return the parameters of `Rotary`. They are plain JSON, and Transformers reads them too."""
    given = dict(foreign.get("rope_scaling") or foreign.get("rope_parameters") or {})
    kind = given.setdefault("rope_type", given.pop("type", "default"))
    require_supported("rope_type", kind, SCALINGS)
    share = given.pop("partial_rotary_factor", None) or foreign.get("partial_rotary_factor") or 1
    require_supported("partial_rotary_factor", f"{share:g}", ("1",))
    given.setdefault("rope_theta", foreign.get("rope_theta") or default_theta)
    if kind in ("llama3", "yarn"):
        longest, key = foreign["max_position_embeddings"], "original_max_position_embeddings"
        given[key] = foreign.get(key) or given.get(key) or longest
        given["factor"] = given.get("factor") or longest / given[key]
    Rotary(given, 2)  # so that a missing number is found now
    return given
