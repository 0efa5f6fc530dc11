"""`wenxin-x doctor`: what is installed, and whether each back end computes rightly on this machine."""

__all__: list[str] = []
