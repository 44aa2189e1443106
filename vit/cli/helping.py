"""How --help looks. Typer's own cuts summaries short, and shows an argument as {PATH...}... <list[Path]>."""

import inspect
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup


class App(typer.Typer):
    def command(self, *arguments: Any, **options: Any) -> Any:
        return super().command(*arguments, cls=Command, **options)


class Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """A command's summary is the first paragraph of its docstring."""
        summaries = [
            (name, inspect.cleandoc(command.help or "").split("\n\n")[0])
            for name, command in self.commands.items()
        ]
        with formatter.section("Commands"):
            formatter.write_dl(summaries)


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *map(_usage, self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = [each for each in self.get_params(ctx) if not isinstance(each, TyperArgument)]
        sections = {
            "Arguments": [(_usage(each), each.help or "") for each in self._arguments()],
            "Options": [record for each in options if (record := each.get_help_record(ctx))],
        }
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[TyperArgument]:
        return [each for each in self.params if isinstance(each, TyperArgument)]


def _usage(argument: TyperArgument) -> str:
    name = argument.metavar or str(argument.name).upper()
    return name if argument.required else f"[{name}]"
