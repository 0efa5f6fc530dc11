"""Writes, checks and opens exported model folders. Internal: use `wenxin_x.export` and `wenxin_x.load`."""

__all__: list[str] = []
