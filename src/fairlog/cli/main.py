"""The entry point: finds the chosen subcommand, imports it alone, and turns errors into a line."""

import importlib
import io
import os
import re
import sys
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from fairlog import __version__
from fairlog.cli import exits
from fairlog.cli.catalog import AFTER_DASHES, COMMANDS, ELSEWHERE, SBATCH_FLAGS, SECTIONS
from fairlog.cli.output.text import printable
from fairlog.domain.build import is_compiled
from fairlog.domain.model.errors import FairlogError

_LEADING_OPTIONS = ("--url", "--pool", "--token", "--request-timeout", "--namespace", "-n")
# Each names a different place for the journal.
_PLACES = (("url",), ("data",), ("journal",), ("kafka", "redis"))
# Kubernetes sets this in every pod beside a Service that is named fairlog.
_SERVICE_LINK = re.compile(r"\w+_PORT=(tcp|udp|sctp)://")


class LazyGroup(TyperGroup):
    """Holds only names and summaries until a command is chosen.

    Contexts and formatters are `Any` because Typer keeps their classes private.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, entry in COMMANDS.items():
            self.add_command(TyperCommand(name, help=entry.summary))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """As in kubectl, the options that say where to go may also stand before the command."""
        end = 0
        while end < len(args) and args[end].partition("=")[0] in _LEADING_OPTIONS:
            end += 1 if "=" in args[end] else 2
        if 0 < end < len(args):
            args = [args[end], *args[:end], *args[end + 1 :]]
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        if args[0] in ELSEWHERE and not ctx.resilient_parsing:
            ctx.fail(f"No such command '{args[0]}': {ELSEWHERE[args[0]]}.")
        name, _, rest = super().resolve_command(ctx, args)
        # The parser drops `--`, and `submit` must know which words came after it.
        ctx.meta[AFTER_DASHES] = rest[rest.index("--") + 1 :] if "--" in rest else []
        return name, load(name) if name else None, rest

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(n.ljust(width), e.summary) for n, e in section.items()])

    def invoke(self, ctx: Any) -> None:
        try:
            try:
                super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes once more as it exits, and would complain of the same pipe.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(exits.BROKEN_PIPE) from None
        except typer.BadParameter as error:
            error.message = error.message.removeprefix("Value error, ")  # pydantic's
            raise
        except FairlogError as error:
            _fail(str(error), exits.status_for(error))
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # Typer keeps the class of an unknown option's error private.
            flag = getattr(error, "option_name", None)
            if self.name in ("submit", "run") and flag in SBATCH_FLAGS:
                ctx.fail(f"No such option: {flag}: use {SBATCH_FLAGS[flag]}.")
            raise

    def invoke(self, ctx: Any) -> Any:
        """A flag that names a place also wins over the variables that name other places."""

        def given(name: str, how: str) -> bool:
            source = ctx.get_parameter_source(name)
            return source is not None and source.name == how

        typed = [names for names in _PLACES if any(given(name, "COMMANDLINE") for name in names)]
        others = {name for names in _PLACES if typed and names not in typed for name in names}
        for option in self.params:
            if option.name in others and given(option.name, "ENVIRONMENT"):
                ctx.params[option.name] = option.default
        return super().invoke(ctx)


def _fail(message: str, status: int = exits.FAILED) -> NoReturn:
    for line in message.splitlines():
        print(f"error: {printable(line)}", file=sys.stderr)
    raise typer.Exit(status)


def load(name: str) -> Any:
    """Import one subcommand and build its parser."""
    module, attribute = COMMANDS[name].target.split(".")
    target = getattr(importlib.import_module(f"fairlog.cli.commands.{module}"), attribute)
    holder = typer.Typer(add_completion=False, rich_markup_mode=None)
    if isinstance(target, typer.Typer):
        holder.add_typer(target, name=name)
    else:
        # Or a negative priority would be taken for an option.
        settings = {"ignore_unknown_options": name == "set-priority"}
        holder.command(name, cls=Command, context_settings=settings)(target)
    command = typer.main.get_group(holder).commands[name]
    _finish(command)
    return command


def _finish(command: Any) -> None:
    """Give each option its FAIRLOG_* variable, and keep the help's examples as they are typed."""
    for option in command.params:
        if isinstance(option, TyperOption) and option.envvar is None:
            flag = max(option.opts, key=len).lstrip("-")
            variable = "FAIRLOG_" + flag.upper().replace("-", "_")
            if not _SERVICE_LINK.match(f"{variable}={os.environ.get(variable)}"):
                option.envvar, option.show_envvar = variable, variable in os.environ
    paragraphs = (command.help or "").split("\n\n")
    command.help = "\n\n".join(
        f"\b\n{text}" if "\n  " in f"\n{text}" and "\b" not in text else text for text in paragraphs
    )
    for subcommand in getattr(command, "commands", {}).values():
        _finish(subcommand)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fairlog {__version__}{' (compiled)' if is_compiled() else ''}")
        raise typer.Exit


app = typer.Typer(
    cls=LazyGroup,
    no_args_is_help=True,
    rich_markup_mode=None,
    # Rich's tracebacks can show local variables, tokens among them.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback()
def fairlog(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """An event-sourced scheduler for teams that share a batch or GPU cluster.

    Start with `fairlog demo`. `fairlog COMMAND --help` has examples, and every option of a
    command is also a variable: --url is FAIRLOG_URL.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a character
    app(prog_name="fairlog")
