"""The command line: one click group, mounted as `relay`, `flask relay` and `manage.py relay`."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any

import click

from relay import values
from relay.app import BaseRelay, Relay
from relay.engine import Engine
from relay.errors import ConfigurationError, RelayError

# Each command's module, imported only when the command is used.
_COMMANDS = {
    "worker": "worker",
}


class Session:
    """The engine that the global options point to, loaded when a command first asks for it."""

    def __init__(self, framework_engine: Callable[[], Engine] | None, **options: Any) -> None:
        self._framework_engine = framework_engine
        self._app: str | None = options.pop("app", None)
        self._flags = {name: value for name, value in options.items() if value is not None}

    @property
    def has_app(self) -> bool:
        return self._framework_engine is not None or self._app is not None

    @cached_property
    def engine(self) -> Engine:
        if self._framework_engine is not None:
            engine = self._framework_engine()
        elif self._app is not None:
            engine = _load_app(self._app)
        elif "url" in self._flags or os.environ.get("RELAY_URL", "").strip():
            engine = Relay(**self._flags).engine
        else:
            raise ConfigurationError(
                "Say which app is meant: relay --app MODULE:NAME, or --url URL --name NAME."
            )
        engine.override(**self._flags)
        return engine

    def engine_with_tasks(self) -> Engine:
        if not self.has_app:
            raise ConfigurationError(
                "This command needs the tasks: add --app MODULE:NAME before it."
            )
        self.engine.import_tasks()
        return self.engine


pass_session = click.make_pass_decorator(Session)


def _load_app(spec: str) -> Engine:
    path, _, name = (part.strip() for part in spec.partition(":"))
    module_name = path.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not all(part.replace("-", "_").isidentifier() for part in module_name.split(".")):
        raise values.refusal(spec, "--app", "give MODULE:NAME, such as shop:relay.")
    sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # The app's own import failed, and its traceback says where.
        raise values.refusal(
            spec,
            "--app",
            f"there is no module {module_name!r} here. Run from the project's folder.",
        ) from None
    found = getattr(module, name or "relay", None)
    if not isinstance(found, BaseRelay):
        relays = [key for key, value in vars(module).items() if isinstance(value, BaseRelay)]
        hint = f" Try {module_name}:{relays[0]}." if relays else ""
        raise values.refusal(spec, "--app", f"{name or 'relay'!r} is not a Relay there.{hint}")
    return found.engine


class RelayGroup(click.Group):
    """`framework_engine` finds the engine under a framework; without it, `--app` does."""

    def __init__(self, framework_engine: Callable[[], Engine] | None = None) -> None:
        params = [
            click.Option(["--url"], help="Where Redis is, instead of the setting url."),
            click.Option(["--name"], help="The namespace, instead of the setting name."),
        ]
        if framework_engine is None:
            app_help = "The Relay that the tasks are declared on."
            params.insert(0, click.Option(["--app", "-A"], metavar="MODULE:NAME", help=app_help))
        super().__init__("relay", params=[*params], help="Run and inspect background jobs.")
        self._framework_engine = framework_engine

    def _session(self, context: click.Context) -> Session:
        if not isinstance(context.obj, Session):
            context.obj = Session(self._framework_engine, **context.params)
        return context.obj

    def _plugin_commands(self, context: click.Context) -> dict[str, click.Command]:
        session = self._session(context)
        if not session.has_app:
            return {}
        session.engine.plugins.load_installed()
        offered = session.engine.plugins.hook.relay_commands()
        return {str(command.name): command for commands in offered for command in commands}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_COMMANDS, *self._plugin_commands(ctx)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        self._session(ctx)
        if cmd_name not in _COMMANDS:
            return self._plugin_commands(ctx).get(cmd_name)
        module = importlib.import_module(f"relay.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """A mistake that a user can mend is one line, with no traceback and no usage text."""
        try:
            return super().invoke(ctx)
        except RelayError as error:
            raise click.ClickException(str(error)) from None
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            mistake = click.ClickException(" ".join(error.format_message().split()))
            mistake.exit_code = error.exit_code  # type: ignore[misc]
            raise mistake from None


main = RelayGroup()
