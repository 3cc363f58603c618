"""The one exception for a user's mistake, and the messages that many floors share."""

from collections.abc import Collection, Iterable
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause."""


def listed(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    words = [str(name) for name in names]
    hidden = len(words) - most
    return ", ".join(words[:most]) + (f" and {hidden:,} more" if hidden > 0 else "")


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    from difflib import get_close_matches

    spellings = {str(option).casefold(): str(option) for option in known}
    nearest = get_close_matches(str(name).casefold()[:200], spellings, n=1)
    hint = f"Did you mean {spellings[nearest[0]]!r}?" if nearest else f"Choose from: {listed(spellings.values(), 12)}."
    return InputError(f"There is no {kind} {name!r:.200}. {hint}")


def check_choice(kind: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of the named choices."""
    if not isinstance(value, str) or value not in choices:
        raise unknown(kind, value, choices)


def check_probability(name: str, value: float) -> None:
    """Refuse a level or a power outside the open unit interval."""
    try:
        inside = bool(0 < value < 1)
    except (TypeError, ValueError):
        inside = False
    if not inside:
        raise InputError(f"{name} must be a number between 0 and 1, such as 0.95, not {value!r}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f'This needs {module}. In the wilks folder, run: pip install ".[{extra}]"') from error
