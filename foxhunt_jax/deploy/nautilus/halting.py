"""Halts a strategy when a safeguard trips or its code fails, and keeps the halt through a restart."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from foxhunt_jax.deploy.nautilus.books import Books
from foxhunt_jax.deploy.nautilus.execution.manager import OrderManager
from foxhunt_jax.deploy.nautilus.reconciliation import Reconciler
from foxhunt_jax.deploy.nautilus.safeguards import Cause, HaltError, Safeguards
from foxhunt_jax.deploy.nautilus.state_folder import StateFolder
from foxhunt_jax.errors import InputError

logger = logging.getLogger(__name__)


class KillSwitch:
    """`after_halt` is called once trading has stopped, to save the books and bring the orders into line."""

    def __init__(
        self,
        books: Books,
        orders: OrderManager,
        folder: StateFolder | None,
        safeguards: Safeguards,
        after_halt: Callable[[], None],
    ) -> None:
        self.reason: str | None = None  # what happened, if it was since this start
        self.message: str | None = None  # with what becomes of the positions, and how to trade again
        self._books = books
        self._orders = orders
        self._folder = folder
        self._safeguards = safeguards
        self._after_halt = after_halt

    @contextlib.contextmanager
    def on_error(self) -> Iterator[None]:
        """Halts on any error inside it. NautilusTrader would only log an error in a handler, and trade on."""
        try:
            yield
        except HaltError as halt:
            self.halt(halt)
        except InputError as error:
            self.halt(HaltError(Cause.ERROR, str(error)))
        except Exception as error:
            if self._books.halt is None:
                logger.exception("The strategy failed.")
            self.halt(HaltError(Cause.ERROR, f"{error!r} was raised."))

    def halt(self, halt: HaltError) -> None:
        """Does nothing if the strategy has halted already."""
        if self._books.halt is not None:
            return
        self._books.halt = halt.cause
        self.reason = str(halt)
        cure = "" if self._folder is None else f" To trade again, delete {self._folder.halted} and restart."
        message = f"{halt} {halt.cause.effect(self._safeguards)}{cure}"
        self._stop_trading(message)
        if self._folder is not None:
            self._folder.unwritten_halt = message
        self._after_halt()

    def restore(self, reconciler: Reconciler) -> None:
        """At a start, a halt stands if its file is still there.

        Deleting the file says that the user has looked, and accepts the venue's position and equity.
        """
        books = self._books
        if self._folder is not None and (halt := self._folder.read_halt()):
            cause, message = halt
            books.halt = books.halt or cause
            self._stop_trading(message)
        elif books.halt is not None:
            books.resumed_from, books.halt = books.halt, None
            books.plan = books.plan._replace(expires=0)
            reconciler.adopt_positions()

    def check_stop_file(self) -> None:
        if self._folder is not None and self._folder.stop.exists():
            raise HaltError(Cause.STOP_FILE, f"{self._folder.stop} exists. Delete it first.")

    def _stop_trading(self, message: str) -> None:
        cause = self._books.halt
        assert cause is not None
        logger.error("%s", message)
        self.message = message
        self._orders.may_trade = False
        if cause.closes_positions(self._safeguards):
            self._orders.closing_reason = "floor" if cause == Cause.BREACH else "halt"
