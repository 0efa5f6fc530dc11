"""The MindSpore back end. Importing this package does not import MindSpore."""

from wenxin_x.runtime.backend import Backend


def open_backend(device: str) -> Backend:
    from wenxin_x_mindspore.startup import start_mindspore

    chosen = start_mindspore(device)
    from wenxin_x_mindspore.session import MindSporeBackend

    return MindSporeBackend(chosen)
