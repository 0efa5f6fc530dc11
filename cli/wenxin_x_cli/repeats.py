"""Lets `--label` be repeated, while one `--label` stays the plain value that it has always been."""

from typing import Any

from typer.core import TyperCommand


def one_or_several(given: list[str]) -> str | list[str]:
    return given[0] if len(given) == 1 else given


class RepeatingCommand(TyperCommand):
    def make_parser(self, ctx: Any) -> Any:
        parser = super().make_parser(ctx)
        for option in self.params:
            if "--label" in option.opts:
                parser.add_option(option, option.opts, option.name, action="append")  # type: ignore[arg-type]
        return parser
