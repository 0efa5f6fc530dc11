"""Readers of pretrained models' weight and configuration files. None needs a framework."""
