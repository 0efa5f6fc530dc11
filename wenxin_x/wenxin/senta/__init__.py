"""What Baidu's Senta has beyond Wenxin, which is the same design under later names."""
