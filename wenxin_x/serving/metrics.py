"""What `/metrics` counts. No label comes from a client, so their number is bounded."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "wenxin_x_requests",
            "Requests that ended; status 499 means that the client left.",
            ["route", "status"],
            registry=registry,
        )
        self.seconds = Histogram(
            "wenxin_x_request_seconds",
            "From a request's headers to the end of its answer.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.queued = Gauge("wenxin_x_queue_length", "Requests accepted and not answered.", registry=registry)
        self.batch_inputs = Histogram(
            "wenxin_x_batch_inputs",
            "Inputs in a batch, or texts in a decoding step.",
            buckets=[2**power for power in range(9)],
            registry=registry,
        )
        self.input_tokens = Counter("wenxin_x_input_tokens", "Tokens that the model read.", registry=registry)
        self.output_tokens = Counter("wenxin_x_output_tokens", "Tokens that it wrote.", registry=registry)
