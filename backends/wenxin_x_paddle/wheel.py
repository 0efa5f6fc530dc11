"""Which Paddle is installed, which card it has, and what to install where the two do not match."""

import re

import paddle

from wenxin_x.errors import ConfigError
from wenxin_x.runtime.cards import Build, Card, Wheel, visible_cards

RELEASE = "3.3.1"
# Paddle publishes no list of each wheel's cards, so these are inferred from its guide and build scripts.
# They only choose what to advise; an installed wheel is asked for its own list.
BUILDS = (
    Build("12.6", (70, 75, 80, 90)),
    Build("12.9", (75, 80, 90, 100, 120)),
    Build("13.0", (75, 80, 90, 100, 120)),
    Build("11.8", (61, 70, 75, 80)),
)
_PYPI_BINARIES = (61, 70, 75, 80, 86)  # of 2.6.2, which cannot be asked


def install_command(build: Build) -> str:
    index = f"https://www.paddlepaddle.org.cn/packages/stable/cu{str(build.cuda).replace('.', '')}/"
    return f"pip install paddlepaddle-gpu=={RELEASE} -i {index}"


def _build() -> Build:
    if not paddle.device.is_compiled_with_cuda() or paddle.is_compiled_with_rocm():
        return Build(None)
    cuda = str(paddle.version.cuda())
    if hasattr(paddle.version, "cuda_archs"):  # a list, or in some builds a string
        return Build(cuda, tuple(map(int, re.findall(r"\d+", str(paddle.version.cuda_archs())))))
    return Build(cuda, _PYPI_BINARIES if (paddle.__version__, cuda) == ("2.6.2", "11.8") else ())


def installed() -> Wheel:
    # The wheels share their files and their version, so pip would keep the one that is there.
    removal = "pip uninstall -y paddlepaddle paddlepaddle-gpu"
    own = _build()
    # An installed offer knows its own cards. By the guess, a card that it lacks would be sent back to it.
    builds = [own if (RELEASE, each.cuda) == (paddle.__version__, own.cuda) else each for each in BUILDS]
    offers = {build: f"{removal} && {install_command(build)}" for build in builds}
    return Wheel("Paddle", paddle.__version__, own, offers)


def require_cudnn() -> None:
    """This and the next ask Paddle's own loader, and need no card."""
    if (paddle.device.get_cudnn_version() or -1) < 0:  # None the first time, and -1 after that
        raise _cannot_load("cuDNN", "a GPU")


def require_nccl() -> None:
    try:
        if hasattr(paddle.base.core, "nccl_version"):
            paddle.base.core.nccl_version()
    except RuntimeError as error:
        raise _cannot_load("NCCL", "several GPUs") from error


def _cannot_load(library: str, purpose: str) -> ConfigError:
    return ConfigError(
        f"Paddle {paddle.__version__} cannot load {library}, which it needs for {purpose}. The wheels of "
        f"Paddle's own index bring it, and PyPI's does not.\nFix: {installed().remedy(visible_cards())}"
    )


def card_in_use() -> Card | None:
    """The card that `set_device("gpu")` takes. Asking runs no kernel, and takes none of its memory."""
    if not (paddle.device.is_compiled_with_cuda() and paddle.device.cuda.device_count()):
        return None
    found = paddle.device.cuda.get_device_properties(paddle.distributed.ParallelEnv().device_id)
    return Card(found.name, (found.major, found.minor))
