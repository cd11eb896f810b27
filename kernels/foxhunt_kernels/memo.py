"""A cache for compiled code."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def computed_once(function: F) -> F:
    """`functools.cache`, under a lock.

    Without one, two threads can both compute a value, and only one is kept. The other's code is then freed while its
    thread still runs it by its address.
    """
    cached = functools.cache(function)
    lock = threading.RLock()

    @functools.wraps(function)
    def locked(*arguments: Any, **keywords: Any) -> Any:
        with lock:
            return cached(*arguments, **keywords)

    return cast(F, locked)
