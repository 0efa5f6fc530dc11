"""doctor."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from wenxin_x_cli.output import Outcome, command, table

if TYPE_CHECKING:
    from wenxin_x.doctor.report import BackendReport, Report


def _rows(backend: "BackendReport") -> Iterator[list[str]]:
    if not backend.checks:
        state = "failed to start" if backend.installed else "not installed"
        yield [backend.name, backend.version or "", backend.device or "", "", state, ""]
    device = f"{backend.device} ({backend.hardware})" if backend.hardware else str(backend.device)
    for precision in dict.fromkeys(check.precision for check in backend.checks):
        checks = [check for check in backend.checks if check.precision == precision]
        passed = f"{sum(check.problem is None for check in checks)} of {len(checks)}"
        errors = [check.error for check in checks if check.error is not None]
        yield [
            backend.name,
            str(backend.version),
            device,
            precision,
            passed,
            f"{max(errors):.0e}" if errors else "",
        ]


def _cards_and_workers(backend: "BackendReport") -> Iterator[str]:
    if wheel := backend.wheel:
        yield wheel.advice or f"The {backend.name} wheel, built for CUDA {wheel.cuda}, covers every card."
    if (collective := backend.collective) and collective.problem:
        yield f"FAILED {backend.name}, all-reduce among {collective.workers} workers: {collective.problem}"
    elif collective:
        yield f"An all-reduce among {collective.workers} {backend.name} workers gave the right sums."


def _verdict(report: "Report") -> Iterator[str]:
    yield from filter(None, [report.driver_problem, *report.problems])
    for backend in report.backends:
        yield from _cards_and_workers(backend)
        for check in backend.checks:
            if check.problem:
                yield f"FAILED {backend.name}, {check.name} in {check.precision}: {check.problem}"
        if backend.problem:
            yield f"FAILED {backend.name}: {backend.problem}"
    if any(check.problem for backend in report.backends for check in backend.checks):
        yield "Fix: train with a precision, device or back end that passes, and report the output of --json."
    if not any(backend.installed for backend in report.backends):
        yield 'No back end is installed. To train, run pip install ".[paddle]" in a checkout of wenxin-x.'
    elif report.passed:
        meant_for_cards = report.cards or report.driver_problem
        idle = meant_for_cards and all(backend.device in (None, "cpu") for backend in report.backends)
        yield "Every check passed, but none ran on a card." if idle else "Every check passed."


@command
def doctor(
    backend: Annotated[str | None, typer.Option(help="Test only this back end.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, gpu or ascend.")] = "auto",
    workers: Annotated[
        int | None, typer.Option(help="Processes for the all-reduce.", show_default="one for each card")
    ] = None,
) -> Outcome:
    """Show versions and devices, and test each installed back end's arithmetic on this machine."""
    from wenxin_x.doctor.report import examine

    report = examine(backend, device, workers)
    header = ["back end", "version", "device", "precision", "passed", "largest error"]
    lines = [
        f"Python {report.python} on {report.system}, {report.cores} cores",
        *(f"Card: {card}" for card in report.cards),
        ", ".join(f"{name} {version}" for name, version in report.packages.items()),
        "",
        table(header, [row for each in report.backends for row in _rows(each)]),
        "",
        *_verdict(report),
    ]
    return Outcome(report.to_json(), "\n".join(lines), status=0 if report.passed else 1)
