"""What is checked when the dashboard is mounted, before FastAPI is imported."""

from importlib.util import find_spec
from typing import Literal

from stoker.errors import ConfigurationError


def check_authorize(authorize: object) -> None:
    if not callable(authorize):
        raise ConfigurationError(
            "authorize must be a function that takes the request and returns "
            f'User(name, "viewer" or "operator") or None, not {authorize!r}.'
        )


def check_mount(authorize: object, *, extra: Literal["django", "flask"]) -> None:
    check_authorize(authorize)
    if not find_spec("a2wsgi"):
        raise ConfigurationError(
            f"The dashboard needs a2wsgi. Install Stoker with its {extra} extra."
        )
