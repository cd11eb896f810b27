"""What a strategy starts with: its policy, its account at the venue, and books that fit that account."""

from typing import Any

from nautilus_trader.common import Cache
from nautilus_trader.model import AccountId

from foxhunt_jax.config import Config
from foxhunt_jax.deploy.nautilus.books import Books
from foxhunt_jax.deploy.nautilus.contracts import VenueContracts
from foxhunt_jax.deploy.nautilus.deciders.instrument import InstrumentDecider
from foxhunt_jax.deploy.nautilus.deciders.portfolio import PortfolioDecider
from foxhunt_jax.deploy.nautilus.deciders.venue_policy import VenuePolicy
from foxhunt_jax.deploy.nautilus.reconciliation import venue_balance
from foxhunt_jax.deploy.nautilus.state_folder import StateFolder
from foxhunt_jax.errors import InputError, listed
from foxhunt_jax.market.currency import exact
from foxhunt_jax.training.run import Run


def open_policy(
    run: Run, history: Any, config: Config | None, others: Any, folder: StateFolder | None, books: Books | None
) -> VenuePolicy:
    """One instrument's: where the `books` of an earlier start left it, or else flat at the end of `history`."""
    if folder is None or books is None:
        return VenuePolicy.start(run, history, config, others=others, fresh=True, allow_gap=True)
    return folder.read_policy(run, config, books)


def venue_account(cache: Cache, name: str | None, contracts: VenueContracts) -> Any:
    """The one of that `name`, or else that at the contracts' venue."""
    venue = next(iter(contracts.ids.values())).venue
    account = cache.account(AccountId(name)) if name else cache.account_for_venue(venue)
    if account is None:
        raise InputError(f'There is no account {name or f"at {venue}"}. Give one like account="IB-DU123456".')
    return account


def new_books(account: Any, capital: float | None, decider: InstrumentDecider | PortfolioDecider) -> Books:
    """With no `capital`, the whole balance is traded."""
    balance = venue_balance(account, decider.currency, decider.values)
    capital = balance if capital is None else capital
    if not 0 < capital <= balance:
        raise InputError(f"The capital must be above 0, and at most the balance of {exact(balance, decider.currency)}.")
    books = Books(account=str(account.id), equity=capital, other_equity=balance - capital)
    decider.open_account(books)
    return books


def check_books_fit(books: Books, account: AccountId, contracts: VenueContracts) -> None:
    if books.account != str(account):
        raise InputError(f"The state is that of {books.account}. Give {account} a folder of its own.")
    in_use = {*books.held, *(fill.contract for fill in books.fills)}
    in_use |= {aim.contract for aim in books.plan.aims.values()}
    if missing := sorted(in_use - contracts.ids.keys()):
        raise InputError(f"{listed(missing)}: still being traded, but not among the contracts. Add them.")
