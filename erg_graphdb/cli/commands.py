"""Command registration: progress, error handling and shared groups of options."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import typer

from .. import progress
from ..errors import ErgError
from . import terminal


def create_group(description: str) -> typer.Typer:
    # Rich help doubles the import time, and Rich tracebacks can show passwords.
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def add_command(app: typer.Typer, function: Callable[..., None], name: str | None = None) -> None:
    """Register `function` as a command. A dataclass parameter expands to one option per field."""

    @functools.wraps(function)
    def run_command(**values: Any) -> None:
        with _handle_errors():
            _call_with_groups(function, values)

    parameters = list(_flatten_parameters(function))
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(name)(run_command)


def _flatten_parameters(function: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        if _is_group(parameter):
            yield from _flatten_parameters(parameter.annotation)
        else:
            yield parameter.replace(kind=parameter.KEYWORD_ONLY)


def _call_with_groups(function: Callable[..., Any], values: dict[str, Any]) -> Any:
    return function(
        **{
            name: _call_with_groups(parameter.annotation, values)
            if _is_group(parameter)
            else values[name]
            for name, parameter in inspect.signature(function).parameters.items()
        }
    )


def _is_group(parameter: inspect.Parameter) -> bool:
    return isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation)


@contextmanager
def _handle_errors() -> Iterator[None]:
    try:
        with progress.use_listener(terminal.Listener()), terminal.redirect_messages():
            yield
    except ErgError as error:
        _exit_with_error(f"Error: {error}")
    except BrokenPipeError:
        # The pipe was closed, as by `| head`. Typer exits silently.
        raise
    except OSError as error:
        _exit_with_error(
            f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}"
        )
    except MemoryError:
        _exit_with_error("Error: This machine ran out of memory.")
    except KeyboardInterrupt:
        _exit_with_error("Interrupted.", status=130)


def _exit_with_error(message: str, status: int = 1) -> NoReturn:
    typer.secho(terminal.escape_control_characters(message), err=True, fg="red")
    raise typer.Exit(status)
