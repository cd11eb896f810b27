"""Joins other files to a live account's bars, with the values that a backtest of the same bars would have."""

from collections.abc import Sequence

import numpy as np

from foxhunt_jax.deploy.account.state import LiveAccount
from foxhunt_jax.deploy.deployment import Deployment
from foxhunt_jax.deploy.feed import checksums, roll_tracker
from foxhunt_jax.deploy.feed.contract_bars import ContractBar, stamp
from foxhunt_jax.deploy.intake import Accepted
from foxhunt_jax.deploy.reading import FeedUpdate
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.clock import Exchange, Times
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.sampling.closes import Closes, closes_of
from foxhunt_jax.readers.joined import join, staleness
from foxhunt_jax.readers.joined.other import Other
from foxhunt_jax.readers.joined.read import read_other
from foxhunt_jax.readers.joined.timed import OtherFile, TimedColumn, as_of


def join_history(owner: str, bars: Bars, others: Sequence[Other], config: DataConfig, accepted: Accepted) -> Bars:
    """The bars that open an account. `owner` names the run."""
    bars, files = join.join_all(bars, others)
    join.check_fits_config(bars.columns, [each.file for each in files], config, owner)
    closes = join.closes_of_bars(bars)
    for each in files:
        for column in _read_by_policy(each.file, config):
            _check_is_up_to_date(each.other, each.file, column, closes, accepted)
    return bars


def join_update(
    owner: str,
    deployment: Deployment,
    account: LiveAccount,
    update: FeedUpdate,
    others: Sequence[Other],
    accepted: Accepted,
) -> FeedUpdate:
    """With no `others`, the bars must bring the joined columns themselves."""
    config = deployment.data
    if not update.bars or not (others or config.joined_columns):
        return update
    exchange = Exchange.of(deployment.instrument)
    files = [(other, read_other(other, config, exchange)) for other in others]
    own_columns = {name for bar in update.bars for name in bar.columns}
    join.check_names_differ(own_columns, files)
    joined_columns = [column.name for _, file in files for column in file.columns]
    join.check_fits_config([*own_columns, *joined_columns], [file for _, file in files], config, owner)
    if not files:
        return update

    opens = _traded_times(deployment, account, update.bars)
    ends = _ends(account, update.bars, opens) if config.irregular else None
    closes = closes_of(opens, deployment.calendar.exchange.day(opens), deployment.calendar.step, exchange, ends)
    is_new = opens > account.last_bar.time
    new_closes = closes._replace(time=closes.time[is_new], day=closes.day[is_new])
    columns: dict[str, np.ndarray] = {}
    for other, file in files:
        columns |= {column.name: as_of(column, closes.time) for column in file.columns}
        for column in _read_by_policy(file, config) if is_new.any() else ():
            _check_is_up_to_date(other, file, column, new_closes, accepted)
            _check_begins_in_time(file, column, columns[column.name][is_new], opens[is_new])
            staleness.check_ages(other, file, column, new_closes)

    row_of = {time: row for row, time in enumerate(opens.tolist()) if ends is None or is_new[row]}
    bars = [_with_columns(bar, columns, row_of.get(bar.time)) for bar in update.bars]
    warnings = [warning for _, file in files for warning in file.warnings]
    return update._replace(bars=bars, warnings=(*update.warnings, *warnings))


def _read_by_policy(file: OtherFile, config: DataConfig) -> list[TimedColumn]:
    return [column for column in file.columns if column.name in config.joined_columns]


def _traded_times(deployment: Deployment, account: LiveAccount, bars: list[ContractBar]) -> Times:
    """When the front contract's bars open, past and new. A return runs from one of them to the next."""
    times = [*account.checksums[:, checksums.TIME].tolist(), account.last_bar.time]
    tracker = account.roll_tracker
    for bar in bars:
        if roll_tracker.is_new(tracker, bar):
            day = deployment.calendar.trading_day(bar.time)
            tracker = roll_tracker.follow(tracker, bar, day, is_declared_adjusted=deployment.data.rolls == "none")
            if bar.contract == tracker.front:
                times.append(bar.time)
    return np.unique(times)


def _ends(account: LiveAccount, bars: list[ContractBar], opens: Times) -> Times:
    """Of irregular bars. Those from before the last that was seen are not kept, so only new bars can be joined to."""
    known = {bar.time: bar.end for bar in (*account.roll_tracker.latest.values(), *bars)}
    return np.array([known.get(time) or time for time in opens.tolist()])


def _with_columns(bar: ContractBar, columns: dict[str, np.ndarray], row: int | None) -> ContractBar:
    """`row` is None at a time when the front contract has no bar, and so no features."""
    if row is None:
        return bar
    return bar._replace(columns=bar.columns | {name: values[row] for name, values in columns.items()})


def _check_is_up_to_date(
    other: Other, file: OtherFile, column: TimedColumn, closes: Closes, accepted: Accepted
) -> None:
    """A feed that lags would read as a market that stood still, and give another order than the backtest's."""
    due = None if accepted.gap else staleness.first_missing(other, file, column, closes)
    if due is not None:
        raise InputError(
            f"{file.files} is behind the bars: its row that is known at {stamp(due).floor('s')} is missing, and the "
            f"last bar closes at {stamp(closes.time[-1])}. Give its latest rows, or, if it has none for that time, "
            "pass --allow-gap."
        )


def _check_begins_in_time(file: OtherFile, column: TimedColumn, values: np.ndarray, opens: Times) -> None:
    if np.isnan(values[0]):
        raise InputError(
            f"{file.files} begins too late to give {column.name} for the bar at {stamp(opens[0])}. Give its rows "
            "from before the last bar that the account has seen."
        )
