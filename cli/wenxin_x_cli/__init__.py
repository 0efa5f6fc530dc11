"""The wenxin-x command."""
