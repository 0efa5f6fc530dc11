"""Runs one function in several processes, through a back end's own launcher."""

from wenxin_x.workers.joining import by_leader, join_team, workers_to_launch
from wenxin_x.workers.launching import launch, scratch_folder

__all__ = ["by_leader", "join_team", "launch", "scratch_folder", "workers_to_launch"]
