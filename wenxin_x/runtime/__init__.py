"""Back ends, precision, workers and CPU kernels. Internal."""
