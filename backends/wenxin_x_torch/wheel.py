"""Which PyTorch is installed, which card it has, and what to install where the two do not match."""

import re

import torch

from wenxin_x.runtime.cards import Build, Card, Wheel

_BUILDS = {"cu126": Build("12.6", (60, 70, 75, 80, 90)), "cu130": Build("13.0", (75, 80, 90, 100, 120))}
_INSTALL = "pip uninstall -y torch && pip install torch --index-url https://download.pytorch.org/whl/"


def installed() -> Wheel:
    listed = " ".join(torch.cuda.get_arch_list())  # such as sm_90 and compute_90; empty without a card
    codes = (tuple(map(int, re.findall(rf"{kind}_(\d+)", listed))) for kind in ("sm", "compute"))
    offers = {build: _INSTALL + name for name, build in _BUILDS.items()}
    return Wheel("PyTorch", str(torch.__version__), Build(torch.version.cuda, *codes), offers)


def card_in_use() -> Card | None:
    if not torch.cuda.is_available():
        return None
    return Card(torch.cuda.get_device_name(), torch.cuda.get_device_capability())
