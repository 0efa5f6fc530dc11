"""Undoes what Paddle's launcher does to the environment of a worker."""

import os

from wenxin_x.runtime.host import usable_cores


def undo_launcher() -> None:
    if "PADDLE_TRAINER_ID" not in os.environ:
        return
    # It hides these from its own HTTP rendezvous. Workers meet over plain sockets, which know no proxy.
    for name in ("http_proxy", "https_proxy"):
        if (proxy := os.environ.get(f"{name}_original")) is not None:
            os.environ.setdefault(name, proxy)
    # Importing Paddle sets this in the launcher, and Arrow would size its pool by it. One worker on each
    # machine builds the cache while the others wait, so that one should have every core.
    if os.environ.get("OMP_NUM_THREADS") == "1":
        import pyarrow

        pyarrow.set_cpu_count(usable_cores())
