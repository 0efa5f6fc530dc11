"""wenxin-x cache list, verify, prune and export."""

import dataclasses
import logging
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wenxin_x_cli.output import Outcome, command, table

if TYPE_CHECKING:
    from datasets_cache.maintenance import EntryInfo

cache_app = typer.Typer(help="Look after the cache of prepared data sets and vectors.", no_args_is_help=True)

Selectors = Annotated[
    list[str] | None,
    typer.Argument(metavar="[ENTRY]...", help="Entries' names, keys or paths.", show_default=False),
]


def _as_json(info: "EntryInfo") -> dict[str, Any]:
    return {**dataclasses.asdict(info), "path": str(info.path), "last_used": info.last_used.isoformat()}


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)


def _entries(count: int) -> str:
    return "1 entry" if count == 1 else f"{count} entries"


def _label(info: "EntryInfo") -> str:
    return f"{info.name} {info.key[:12]}"


def _inventory(infos: Sequence["EntryInfo"]) -> str:
    rows = [
        [
            info.key[:12],
            info.name,
            _size(info.bytes),
            f"{info.last_used.astimezone():%Y-%m-%d %H:%M}",
            info.status,
            info.origin,
        ]
        for info in infos
    ]
    return table(["KEY", "NAME", "SIZE", "LAST USED", "STATE", "SOURCE"], rows)


@cache_app.command("list")
@command
def list_(selectors: Selectors = None) -> Outcome:
    """List the entries with their source, size and last use."""
    from datasets_cache import Store
    from datasets_cache.maintenance import list_entries

    store = Store()
    infos = list_entries(store, selectors or ())
    total = sum(info.bytes for info in infos)
    summary = f"{_entries(len(infos))}, {_size(total)}, in {store.root}"
    return Outcome(
        {"root": str(store.root), "bytes": total, "entries": list(map(_as_json, infos))},
        f"{_inventory(infos)}\n{summary}" if infos else summary,
    )


@cache_app.command()
@command
def verify(selectors: Selectors = None) -> Outcome:
    """Check every byte against its checksum. The exit status is 1 unless all entries pass."""
    from datasets_cache import Store
    from datasets_cache.maintenance import list_entries

    infos = list_entries(Store(), selectors or (), checksums=True)
    failed = [info for info in infos if info.status != "ok"]
    lines = [f"{_label(info)} is {info.status}: {'; '.join(info.problems)}" for info in failed]
    lines.append(f"{len(infos) - len(failed)} of {_entries(len(infos))} passed.")
    if any(info.status == "damaged" for info in failed):
        lines.append("Fix: run `wenxin-x cache prune --damaged`, then prepare the data again.")
    return Outcome(
        {"ok": not failed, "entries": list(map(_as_json, infos))}, "\n".join(lines), int(bool(failed))
    )


@cache_app.command()
@command
def prune(
    selectors: Selectors = None,
    everything: Annotated[bool, typer.Option("--all", help="Every entry.")] = False,
    older_than: Annotated[
        int | None, typer.Option(metavar="DAYS", min=0, max=36500, help="Only entries unused for this long.")
    ] = None,
    keep: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Spare the N last prepared entries of each name.")
    ] = None,
    damaged: Annotated[bool, typer.Option("--damaged", help="Only entries that fail `verify`.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go; delete nothing.")] = False,
) -> Outcome:
    """Delete the entries that meet all the given conditions, and what interrupted builds left.

    Entries that a running process uses are kept.
    """
    from datasets_cache import Store, maintenance

    pruned = maintenance.prune(
        Store(),
        selectors or (),
        everything=everything,
        unused_for=None if older_than is None else timedelta(days=older_than),
        keep=keep,
        damaged=damaged,
        dry_run=dry_run,
    )
    verb = "Would remove" if dry_run else "Removed"
    lines = [f"{verb} {_label(info)} ({_size(info.bytes)})." for info in pruned.removed]
    lines += [f"{verb} an interrupted build ({_size(size)})." for size in pruned.leftovers.values()]
    lines += [f"Kept {_label(info)}: {reason.rstrip('.')}." for info, reason in pruned.kept]
    lines.append(f"{verb} {_entries(len(pruned.removed))}; {_size(pruned.bytes)} in all.")
    if not (selectors or everything or damaged) and older_than is None and keep is None:
        lines.append("To delete entries, name them or pass --older-than, --keep, --damaged or --all.")
    result = {
        "dry_run": dry_run,
        "bytes": pruned.bytes,
        "removed": list(map(_as_json, pruned.removed)),
        "kept": [{**_as_json(info), "reason": reason} for info, reason in pruned.kept],
        "leftovers": list(map(str, pruned.leftovers)),
    }
    return Outcome(result, "\n".join(lines))


@cache_app.command()
@command
def export(
    selector: Annotated[
        str | None,
        typer.Argument(metavar="[ENTRY]", help="A task name, key or entry path.", show_default="the latest"),
    ] = None,
    *,
    output: Annotated[Path, typer.Option(help="A new or empty folder.", show_default=False)],
    file_format: Annotated[str, typer.Option("--format", help="The format to write.")] = "mindrecord",
) -> Outcome:
    """Write an entry's splits as MindRecord files, checked by reading them back."""
    from datasets_cache import Entry, Store
    from datasets_cache.maintenance import list_entries
    from wenxin_x._support.suggest import unknown_name
    from wenxin_x.data.mindrecord.export import export_mindrecord
    from wenxin_x.data.split_info import SERVED_COMMANDS
    from wenxin_x.errors import ConfigError

    if file_format != "mindrecord":
        raise unknown_name("format", file_format, ["mindrecord"])
    store = Store()
    infos = list_entries(store, [] if selector is None else [selector])
    data_sets = [info for info in infos if selector or info.name not in SERVED_COMMANDS]
    if not data_sets:
        state = "holds no data set" if infos else "is empty"
        raise ConfigError(f"{store.root}: the cache {state}.\nFix: run `wenxin-x prepare` first.")
    if len(data_sets) > 1:
        logging.getLogger("wenxin_x").info(
            "%d entries match; exporting the last prepared, %s. For another, give its key from `cache list`.",
            len(data_sets),
            _label(data_sets[0]),
        )
    description = export_mindrecord(Entry(data_sets[0].path), output)
    rows = [
        [name, f"{split['rows']:,}", output / split["file"]] for name, split in description["splits"].items()
    ]
    return Outcome({**description, "path": str(output)}, table(["SPLIT", "ROWS", "FILE"], rows))
