"""The parts of wenxin-x that import MindSpore."""
