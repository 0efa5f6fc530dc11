"""Fused CPU operations on NumPy arrays, for adapters whose framework is slow at them. They need Numba.

A differentiable operation returns its output and a function from that output's gradient to its inputs'.
"""
