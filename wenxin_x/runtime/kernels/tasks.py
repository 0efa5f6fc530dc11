"""Shares a kernel's tasks among OpenMP's threads with no call into Python, which `spread` makes for each.

A thread takes the next task when it has finished one, so a thread that is held up delays no other.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

_LONG, _WORD = ir.IntType(64), ir.IntType(32)
_REGION = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
_PARALLEL = ir.FunctionType(ir.VoidType(), [_REGION.as_pointer(), cgutils.voidptr_t, _WORD, _WORD])


def in_tasks(task: Any) -> Callable[[int, int, Any], None]:
    """Return `run(parallel, count, job)`, by which a kernel calls the kernel `task(number, job)` count times.

    `parallel` is from `threads.openmp_for`. A task can fail only for lack of memory.
    """

    def typed(_context: Any, parallel: Any, count: Any, job: Any) -> Any:
        task.compile((numba.int64, job))
        compiled = task.overloads[numba.int64, job]

        def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
            address, tasks, given = arguments
            context.add_linking_libs([compiled.library])
            shared = cgutils.make_anonymous_struct(builder, [_LONG(0), tasks, _LONG(0), given])
            state = cgutils.alloca_once_value(builder, shared)
            region = _region(context, builder.module, compiled, state.type)
            data = builder.bitcast(state, cgutils.voidptr_t)
            several = builder.icmp_signed(">", tasks, _LONG(1))
            together = builder.and_(several, cgutils.is_not_null(builder, address))
            with builder.if_else(together) as (in_team, alone):
                with in_team:
                    start = builder.inttoptr(address, _PARALLEL.as_pointer())
                    builder.call(start, [region, data, _WORD(0), _WORD(0)])
                with alone:
                    builder.call(region, [data])
            failed = builder.load(cgutils.gep_inbounds(builder, state, 0, 2))
            with builder.if_then(cgutils.is_not_null(builder, failed), likely=False):
                context.call_conv.return_user_exc(builder, MemoryError, ("a kernel found no memory",))

        return numba.void(numba.int64, numba.int64, job), emit

    run: Callable[[int, int, Any], None] = intrinsic(typed)
    return run


def _region(context: Any, module: Any, compiled: Any, state_type: Any) -> Any:
    """Emit what each thread runs. Its state is the next task, their number, a mark of failure and the job."""
    region = ir.Function(module, _REGION, module.get_unique_name("take_tasks"))
    region.linkage = "internal"
    builder = ir.IRBuilder(region.append_basic_block())
    state = builder.bitcast(region.args[0], state_type)
    following, count, failed, job = (cgutils.gep_inbounds(builder, state, 0, part) for part in range(4))
    again = region.append_basic_block()
    builder.branch(again)
    builder.position_at_end(again)
    number = builder.atomic_rmw("add", following, _LONG(1), "monotonic")
    with builder.if_then(builder.icmp_signed(">=", number, builder.load(count))):
        builder.ret_void()
    arguments = [number, builder.load(job)]
    status, _ = context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, arguments)
    with builder.if_then(status.is_error, likely=False):
        builder.store(_LONG(1), failed)
    builder.branch(again)
    return region
