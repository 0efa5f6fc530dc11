"""`wenxin-x doctor`: what is installed, and whether each back end computes rightly on this machine.

Every start on a card makes the same checks; see `start.py`.
"""

__all__: list[str] = []
