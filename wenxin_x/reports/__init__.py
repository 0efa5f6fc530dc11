"""What people look at: a run's report.html and TensorBoard log, and the parts that all pages share."""

__all__: list[str] = []
