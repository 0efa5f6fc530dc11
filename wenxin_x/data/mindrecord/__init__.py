"""MindRecord files, in and out."""
