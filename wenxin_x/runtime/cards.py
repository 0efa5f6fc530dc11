"""This machine's NVIDIA cards and driver, and whether a framework's wheel has code for them."""

import csv
import logging
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from wenxin_x.errors import ConfigError
from wenxin_x.runtime.host import choose_device
from wenxin_x.runtime.precision import Precision

logger = logging.getLogger("wenxin_x")

# A driver runs every CUDA release of one major version, from the driver series in which that began.
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
_SECONDS_TO_ANSWER = 20


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int] | None  # the tool of driver 470 cannot tell
    driver: str | None = None  # such as 550.54.15

    def fast_precisions(self) -> list[Precision]:
        """Those that its tensor cores multiply."""
        capability = self.capability or (0, 0)
        return ["bf16", "fp16"] if capability >= (8, 0) else ["fp16"] * (capability >= (7, 0))

    def __str__(self) -> str:
        driver = f", driver {self.driver}" if self.driver else ""
        capability = ".".join(map(str, self.capability)) if self.capability else "unknown"
        return f"{self.name} (compute capability {capability}{driver})"


class Build(NamedTuple):
    """What a wheel was compiled with and for. A capability of 8.6 is written 86, as nvcc does."""

    cuda: str | None  # None for a CPU's wheel
    binaries: Sequence[int] = ()  # each serves the later cards of its major version too; empty if unknown
    portable: Sequence[int] = ()  # PTX, which the driver compiles for any later card

    def fault(self, card: Card) -> str | None:
        """Say why the wheel cannot use the card, as far as can be told without running it."""
        if self.cuda is None:
            return "is not built for CUDA"
        if self.binaries and card.capability:
            own = card.capability[0] * 10 + card.capability[1]
            served = any(each // 10 == own // 10 and each <= own for each in self.binaries)
            if not served and not any(each <= own for each in self.portable):
                return f"has code only for {', '.join(str(each / 10) for each in sorted(self.binaries))}"
        needed = _OLDEST_DRIVER.get(int(self.cuda.split(".")[0]), 0)
        if card.driver and int(card.driver.split(".")[0]) < needed:
            return f"is built for CUDA {self.cuda}, which needs driver {needed} or later"
        return None


@dataclass(frozen=True)
class Wheel:
    """An installed framework, and the others that could take its place."""

    framework: str
    version: str
    build: Build
    offers: Mapping[Build, str]  # the command that installs each, the preferred one first

    def remedy(self, cards: Sequence[Card]) -> str:
        for build, command in self.offers.items():
            if not any(map(build.fault, cards)):
                return f"run {command}"
        for build, command in self.offers.items():
            if not any(build.fault(Card(card.name, card.capability)) for card in cards):
                needed = _OLDEST_DRIVER[int(str(build.cuda).split(".")[0])]
                return f"install NVIDIA's driver {needed} or later, then run {command}"
        return f"build {self.framework} from source, as no known wheel has the code; or use --device cpu"

    def complaint(self, cards: Sequence[Card]) -> str | None:
        for card in cards:
            if fault := self.build.fault(card):
                return (
                    f"{self.framework} {self.version} cannot use the {card}: this wheel {fault}.\n"
                    f"Fix: {self.remedy(cards)}"
                )
        return None

    def choose_device(self, wanted: str, card_in_use: Callable[[], Card | None]) -> str:
        """Resolve a device name. Refuses a card that the wheel has no code for, where it would give zeros."""
        card = None if wanted == "cpu" else card_in_use()
        if card and self.build.cuda and self.build.fault(card):
            driver = next((each.driver for each in visible_cards()), None)
            raise ConfigError(self.complaint([Card(card.name, card.capability, driver)]))
        if not card and wanted in ("auto", "gpu") and (complaint := self._why_no_card()):
            if wanted == "gpu":
                raise ConfigError(complaint)
            _note_once(f"Using the CPU. {complaint}")
        return choose_device(self.framework, wanted, {"gpu": lambda: card is not None})

    def _why_no_card(self) -> str | None:
        """Nothing, on a machine that has none or whose user has hidden them."""
        if cards := visible_cards():
            return self.complaint(cards) or (
                f"The driver lists the {cards[0]}, but {self.framework} {self.version} cannot open it.\n"
                "Fix: update the driver; on a machine with NVSwitch, also start nvidia-fabricmanager."
            )
        return None if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") else driver_problem()


@cache
def _note_once(note: str) -> None:
    logger.info("%s", note)


def visible_cards() -> list[Card]:
    """Ask the driver's own tool, which needs no framework. Raises nothing: without it there are no cards."""
    program = shutil.which("nvidia-smi")
    try:
        return _visible(_listing(program)) if program else []
    except (OSError, ValueError, subprocess.SubprocessError):
        return []


def driver_problem() -> str | None:
    """What the driver's tool says when it is installed and fails."""
    program = shutil.which("nvidia-smi")
    try:
        if program:
            _visible(_listing(program))
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        said = error.stdout.strip() if isinstance(error, subprocess.CalledProcessError) else ""
        return (
            f"nvidia-smi lists no card: {said or error}\n"
            "Fix: restart the machine, which loads a driver that was updated; "
            "if that does not help, install NVIDIA's driver again."
        )
    return None


@cache
def _listing(program: str) -> str:
    def ask(fields: str) -> str:
        command = [program, f"--query-gpu=index,uuid,name,{fields}", "--format=csv,noheader"]
        return subprocess.check_output(
            command, stderr=subprocess.STDOUT, timeout=_SECONDS_TO_ANSWER, text=True, errors="replace"
        )

    try:
        return ask("compute_cap,driver_version")
    except subprocess.CalledProcessError as error:
        if "compute_cap" not in error.stdout:  # an old tool names the field that it does not know
            raise
        return ask("driver_version")


def _visible(listing: str) -> list[Card]:
    chosen, cards = os.environ.get("CUDA_VISIBLE_DEVICES"), []
    names = [name.strip() for name in (chosen or "").split(",") if name.strip()]
    rows = csv.reader(filter(str.strip, listing.splitlines()), skipinitialspace=True)
    for index, uuid, name, *told, driver in rows:
        capability = None
        if told:
            major, minor = map(int, told[0].split("."))
            capability = (major, minor)
        # A card is chosen by its number, by the start of its UUID, or as a slice whose card is not named.
        if chosen is None or any(each == index or uuid.startswith(each) or "MIG" in each for each in names):
            cards.append(Card(name, capability, driver if driver[:1].isdecimal() else None))
    return cards
