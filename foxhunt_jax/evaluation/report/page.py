"""What the report says, in the order that a sceptic asks."""

import hashlib
from collections.abc import Iterable, Iterator
from importlib import metadata, resources
from string import Template

import pandas as pd
import tomli_w
from plotly.offline import get_plotlyjs

from foxhunt_jax import __version__
from foxhunt_jax.evaluation import wording
from foxhunt_jax.evaluation.analysis import Analysis
from foxhunt_jax.evaluation.assessment import Assessment
from foxhunt_jax.evaluation.challenge.wording import has_traded
from foxhunt_jax.evaluation.checks.baselines import FAST_BARS, SLOW_BARS, market_move_usd, usual_size
from foxhunt_jax.evaluation.report import challenge, charts, explanation, exposure, learning, risk
from foxhunt_jax.evaluation.report.markup import Html, between, bullets, card, grid, heading, pairs, tag
from foxhunt_jax.evaluation.wording import counted, labelled, money, number, percent

GIVEN_POSITIONS = (
    "The verdict cannot see a faint look-ahead, nor whether the positions were fitted to these bars. It allows for a "
    "choice among several only as far as this folder and eval.trials say."
)
SEED_FIGURES = ("total_pnl_usd", "sharpe", "deflated_sharpe", "max_drawdown", "n_trades")


def render(study: Analysis) -> str:
    cards = [
        *_results(study),
        *challenge.cards(study),
        heading("Risk"),
        *risk.cards(study),
        *exposure.cards(study),
        heading("Evidence"),
        *null_card(study, "The P&L of the same orders at other times, under the same rule and costs."),
        *_tables(study),
        *fold_and_seed_cards(study),
        heading("Trading"),
        *(explanation.cards(study.findings, study.currency) if study.findings else ()),
        *_trading(study),
        *learning.cards(study),
        heading("Provenance"),
        provenance_card(study, _data_hash(study), "instrument"),
    ]
    return whole_page(study, study.tracks[0].accounts[0].terms.instrument.symbol, _size(study), cards)


def whole_page(study: Assessment, subject: str, size: str, cards: Iterable[Html]) -> str:
    """The verdict and the key figures, and then `cards`. `subject` says what was traded, and `size` in what bars."""
    key_figures = _key_figures(study).items()
    scope = _scope(study, subject, size)
    body = tag(
        "main",
        tag("header", tag("p", f"Foxhunt · {scope}", css="note"), verdict_block(study), css="wide"),
        tag("dl", *(tag("div", tag("dt", name), tag("dd", value)) for name, value in key_figures), css="wide"),
        *cards,
    )
    title = tag("title", f"{study.headline} · {subject} · Foxhunt")
    page = Template((resources.files(__package__) / "page.html").read_text(encoding="utf-8"))
    return page.substitute(title=title, body=body, plotly=get_plotlyjs())


def _key_figures(study: Assessment) -> dict[str, str]:
    summary = study.summary
    figures = wording.key_figures(summary, study.currency)
    figures["Worst day"] = money(summary["risk"]["worst_day_usd"], study.currency)
    if "challenge" in summary:
        figures["Pass rate"] = (
            percent(summary["challenge"]["pass_rate"]) if has_traded(summary["challenge"]) else "no trades"
        )
    else:
        figures["Worst week"] = money(summary["risk"]["worst_week_usd"], study.currency)
    return figures


def verdict_block(study: Assessment) -> Html:
    answer, checks = study.verdict
    reasons = [("passed" if check.passed else "failed", check.sentence) for check in checks]
    cautions = [*study.summary["caveats"], *study.summary["data_warnings"]]
    return tag(
        "div",
        tag("h1", study.headline),
        bullets([*reasons, *(("caution", text) for text in cautions)]),
        tag("p", GIVEN_POSITIONS if answer == "edge" and not study.folds else "", css="note"),
        css=f"verdict {answer or 'in_sample'}",
    )


def _size(study: Analysis) -> str:
    accounts = study.tracks[0].accounts
    return f"{sum(len(account.bars) for account in accounts):,} bars of {accounts[0].bars.bar_seconds:,} s"


def _scope(study: Assessment, subject: str, size: str) -> str:
    days = pd.DatetimeIndex(study.tracks[0].days)
    parts = [subject, f"{days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}", size]
    if study.folds:
        parts.append(counted(len(study.fold_numbers), "fold"))
    if len(study.tracks) > 1:
        parts.append(f"means over {len(study.tracks)} seeds")
    return " · ".join(parts)


def _results(study: Analysis) -> Iterator[Html]:
    pnl_note = "After costs. Times are UTC."
    drawdown_note = "Of each account from its peak, at the closes."
    if len(study.fold_numbers) > 1:
        pnl_note += " Each fold starts afresh, at a dotted line."
        drawdown_note += " The folds are compounded."
    yield card("P&L against the baselines", pnl_note, charts.pnl_chart(study), wide=True)
    yield card("Drawdown", drawdown_note, charts.drawdown_chart(study), wide=True)


def null_card(study: Assessment, note: str) -> Iterator[Html]:
    if not study.in_sample and study.evidence.null_shifts:
        note += " Any far outliers are drawn at the edge."
        yield card("The null test", note, charts.null_chart(study), pairs(_intervals(study)))


def figure_cards(study: Assessment) -> Iterator[Html]:
    summary = study.summary
    note = "A figure is undefined where there is nothing to divide by, or no such limit is set."
    names = tuple(wording.LABELS)[len(wording.KEY_FIGURES) :]
    yield card("Figures", note, pairs(labelled(summary, names, study.currency)))
    note = "The same orders in a harsher market. Higher costs are charged both ways, replayed and on the same trades."
    yield card("Stress", note, pairs(labelled(summary["stress"], currency=study.currency)))


def _tables(study: Analysis) -> Iterator[Html]:
    yield from figure_cards(study)
    note = (
        f"Under the same rule and stops, with {counted(usual_size(study.tracks), 'contract')}. The averages are "
        f"of {FAST_BARS} and {SLOW_BARS} bars. Random is one draw, with trades as long as the strategy's."
    )
    if study.findings:
        note += " The forecast is traded at full size, with the horizon and thresholds that did best on validation."
    unstopped = {"Holding with no stops or costs": money(market_move_usd(study.tracks), study.currency)}
    yield card("Baselines", note, pairs(labelled(study.summary["baselines"], currency=study.currency) | unstopped))


def _intervals(study: Assessment) -> dict[str, str]:
    evidence = study.evidence
    level = wording.interval_level(evidence.significance)
    return {
        "Mean P&L when shifted": money(evidence.null_mean_pnl_usd, study.currency),
        f"P&L, {level} interval": between(*(money(end, study.currency) for end in evidence.pnl_interval_usd)),
        f"Sharpe ratio, {level} interval": between(*map(number, evidence.sharpe_interval)),
        "Trials allowed for": f"{evidence.trials:,}",
    }


def fold_and_seed_cards(study: Assessment) -> Iterator[Html]:
    summary = study.summary
    currency = study.currency
    if study.folds:
        folds = zip(summary["folds"], study.fold_pnl, strict=True)
        rows = [_fold_row(fold, list(pnl), currency) for fold, pnl in folds]
        yield card("Folds", _spread(summary["spread"]["fold_pnl_usd"], currency), grid(rows), wide=True)
    if len(study.tracks) > 1:
        rows = [{"Seed": str(seed["seed"]), **labelled(seed, SEED_FIGURES, currency)} for seed in summary["seeds"]]
        note = f"{_spread(summary['spread']['seed_pnl_usd'], currency)} The verdict is on their mean, not on the best."
        yield card("Seeds", note, grid(rows), wide=True)


def _fold_row(fold: dict, seed_pnl: list[float], currency: str) -> dict[str, str]:
    row = {"Fold": str(fold["fold"]), "Net P&L": money(fold["total_pnl_usd"], currency)}
    if len(seed_pnl) > 1:
        row["Worst seed"] = money(min(seed_pnl), currency)
    for name, title in (("train", "Training"), ("validation", "Validation"), ("eval", "Evaluation")):
        if f"{name}_start" not in fold:
            continue
        start = pd.Timestamp(fold[f"{name}_start"])
        end = pd.Timestamp(fold[f"{name}_end"])
        row[title] = f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}"
    return row


def _spread(pnl: dict, currency: str) -> str:
    if pnl["std"] is None:
        return ""
    lowest, highest, deviation = (money(pnl[name], currency) for name in ("min", "max", "std"))
    return f"From {lowest} to {highest}, with a standard deviation of {deviation}."


def _trading(study: Analysis) -> Iterator[Html]:
    track = study.tracks[0]
    note = "A line runs from each entry to its exit."
    if len(study.tracks) > 1:
        note += f" Of seed {study.seed_numbers[0]}."
    if len(track.trades) > charts.MAX_DRAWN_TRADES:
        note += f" Only the {charts.MAX_DRAWN_TRADES} largest gains and losses are drawn; trades.csv has them all."
    yield card("Trades on the price", note, charts.price_chart(study), wide=True)
    if len(study.trades):
        yield card("P&L by month", "Of the trading day.", charts.month_chart(study), wide=True)
        zone = track.accounts[0].terms.instrument.timezone
        yield card("P&L by hour", f"In which each bar opens, in {zone}.", charts.hour_chart(study))
        yield card("P&L by side", "Of closed trades, after costs.", charts.side_chart(study))
        yield card("Holding times", "In bars.", charts.holding_chart(study))
        yield card("Exit reasons", "Any but signal was forced by the rule.", charts.exit_chart(study))


def provenance_card(study: Assessment, data_hash: str, table: str) -> Html:
    facts = {"Data, SHA-256": data_hash, "Back end": study.summary["backend"]}
    facts |= {"foxhunt": __version__, "jax": metadata.version("jax")}
    config = tag("details", tag("summary", "Every setting"), tag("pre", _config_text(study, table)))
    return card("Data and config", "", pairs(facts), config, wide=True)


def _config_text(study: Assessment, table: str) -> str:
    """A backtest learns nothing, so the learners' settings would only mislead. `table` is its own."""
    tables = None if study.folds else {table, "data", "experience", "eval"}
    if tables and study.config.challenge.is_on:
        tables.add("challenge")
    return tomli_w.dumps(study.config.model_dump(mode="json", include=tables, exclude_none=True))


def _data_hash(study: Analysis) -> str:
    if study.data_hash:
        return study.data_hash
    digests = [each.backtest.bars.digest() for each in study.segments if each.seed == study.seed_numbers[0]]
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
