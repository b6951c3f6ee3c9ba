"""Text classification that learns from every label."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perceptide.library.classifier import Classifier

__all__ = ["Classifier"]

_MODULES = {"Classifier": "classifier"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line need not wait for Numba and River."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"perceptide.library.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
