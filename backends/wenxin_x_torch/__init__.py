"""The PyTorch back end. Importing this package does not import PyTorch."""

from wenxin_x.runtime.backend import Backend


def open_backend(device: str) -> Backend:
    from wenxin_x_torch.session import TorchBackend

    return TorchBackend(device)
