"""What every command shares: option groups, --json, notes on standard error, and the exit status."""

import dataclasses
import functools
import inspect
import io
import logging
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any

import typer

_JSON_OPTION = inspect.Parameter(
    "as_json",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")],
)


@dataclasses.dataclass(frozen=True, slots=True)
class Outcome:
    """A command's result, for programs and for people. Status 1 means that a check failed."""

    json: dict[str, Any]
    text: str
    status: int = 0


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Lay out plain columns. Cells are never read as markup, and wide characters stay aligned."""
    from rich.cells import cell_len

    from wenxin_x.errors import printable

    lines = [
        [printable(str(cell)).replace("\n", r"\n").replace("\t", r"\t") for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    )


def flagged(counts: Mapping[str, Any], what: str) -> str:
    """Return a remark on those of the inputs that were empty or cut, or nothing if none was."""
    listed = ", ".join(f"{counts[kind]:,} {kind}" for kind in ("empty", "truncated") if counts[kind])
    return f" ({what}: {listed})" if listed else ""


def command(function: Callable[..., Outcome]) -> Callable[..., None]:
    """Adapt a function for Typer. A parameter whose type is a dataclass becomes that class's options."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)
    parameters = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in [*parameters, _JSON_OPTION]]

    @functools.wraps(function)
    def run(*, as_json: bool, **values: Any) -> None:
        from wenxin_x._support.files import strict_json
        from wenxin_x.errors import printable
        from wenxin_x.runtime.interrupts import orderly_end

        if isinstance(sys.stdout, io.TextIOWrapper):  # whatever its encoding lacks is spelt out
            sys.stdout.reconfigure(errors="backslashreplace")
        for name, group in groups.items():
            values[name] = group(
                **{field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            )
        with _notes_on_standard_error(), _faults_as_status_2(), orderly_end():
            outcome = function(**values)
        print(strict_json(outcome.json) if as_json else printable(outcome.text))
        raise typer.Exit(outcome.status)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _say(message: str) -> None:
    from wenxin_x.errors import printable

    # Looked up each time, because a live progress bar swaps the stream.
    print(printable(message), file=sys.stderr)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


@contextmanager
def _notes_on_standard_error() -> Iterator[None]:
    handler = _NoteHandler()
    loggers = [logging.getLogger(name) for name in ("wenxin_x", "datasets_cache")]
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        logger.propagate = False
    try:
        with warnings.catch_warnings(), redirect_stdout(sys.stderr):
            warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
            yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
            logger.propagate = True


@contextmanager
def _faults_as_status_2() -> Iterator[None]:
    from datasets_cache import CacheError
    from datasets_cache.publishing import NO_ROOM
    from wenxin_x.errors import WenxinXError

    try:
        yield
    except (WenxinXError, CacheError) as error:
        _say(f"Error: {error}")
        raise typer.Exit(2) from None
    except OSError as error:
        fix = "check the path and its permissions"
        if error.errno in NO_ROOM:
            fix = "free some space, or write to another disk"
        _say(f"Error: {error}\nFix: {fix}.")
        raise typer.Exit(2) from None
