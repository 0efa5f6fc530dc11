"""The Paddle back end. Importing this package does not import Paddle."""

from wenxin_x.runtime.backend import Backend


def open_backend(device: str) -> Backend:
    from wenxin_x_paddle.startup import import_paddle

    import_paddle()
    from wenxin_x_paddle.session import PaddleBackend

    return PaddleBackend(device)
