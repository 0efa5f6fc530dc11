"""Imports MindSpore, and makes the settings that it accepts only once in a process."""

import os
from contextlib import suppress

from wenxin_x.errors import ConfigError
from wenxin_x.runtime.host import choose_device, no_chatter, refuse_beside, usual_threads
from wenxin_x.runtime.kernels.threads import use_team

_TARGETS = {"cpu": "CPU", "gpu": "GPU", "ascend": "Ascend"}


def start_mindspore(wanted: str) -> str:
    """Return the device in use."""
    refuse_beside("paddle", "mindspore")
    os.environ.setdefault("GLOG_v", "3")  # errors only
    with no_chatter():
        import mindspore
        from mindspore.device_context import ascend, cpu, gpu

        from wenxin_x_mindspore.kernels import thread_team

        device = choose_device("MindSpore", wanted, {"ascend": ascend.is_available, "gpu": gpu.is_available})
        with suppress(RuntimeError):  # refused once anything has run
            mindspore.set_device(_TARGETS[device])
        if (current := mindspore.get_context("device_target")) != _TARGETS[device]:
            raise ConfigError(
                f"The device is {device}, but MindSpore already runs on {current} in this process.\n"
                f"Fix: use the device {current.lower()}, or start a new Python process."
            )
        if device == "cpu":
            threads = usual_threads()
            use_team(thread_team(threads))
            with suppress(RuntimeError):  # already set, by the user or an earlier run
                cpu.op_tuning.threads_num(threads)
            with suppress(RuntimeError):  # dispatchers spin, and serve only graph mode
                mindspore.runtime.dispatch_threads_num(1)
            mindspore.runtime.launch_blocking()
        # The first sum of tensors prints a harmless traceback about NumPy 2.
        one = mindspore.Tensor([1.0])
        (one + one).asnumpy()
    return device
