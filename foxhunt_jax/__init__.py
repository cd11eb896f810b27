"""Foxhunt: does a learned policy make money on these futures bars, out of sample and after costs?"""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foxhunt_jax.config import Config as Config
    from foxhunt_jax.deploy.export import export as export
    from foxhunt_jax.deploy.live_policy import LivePolicy as Policy  # noqa: F401
    from foxhunt_jax.deploy.paper import paper as paper
    from foxhunt_jax.deploy.portfolio.features import portfolio_features as portfolio_features
    from foxhunt_jax.deploy.predict import predict as predict
    from foxhunt_jax.errors import InputError as InputError
    from foxhunt_jax.evaluation.backtest import backtest as backtest
    from foxhunt_jax.evaluation.best_of import best_of as best_of
    from foxhunt_jax.evaluation.comparison.compare import compare as compare
    from foxhunt_jax.evaluation.sweep import sweep as sweep
    from foxhunt_jax.market.bars import Bars as Bars
    from foxhunt_jax.market.panel import Panel as Panel
    from foxhunt_jax.market.synthetic import named_market as named_market
    from foxhunt_jax.market.synthetic_portfolio import synthetic_portfolio as synthetic_portfolio
    from foxhunt_jax.readers.joined.join import join as join
    from foxhunt_jax.readers.joined.other import Other as Other
    from foxhunt_jax.readers.load import inspect_bars as inspect_bars
    from foxhunt_jax.readers.load import load_bars as load_bars
    from foxhunt_jax.readers.panel.load import load_panel as load_panel
    from foxhunt_jax.readers.panel.report import inspect_panel as inspect_panel
    from foxhunt_jax.training.demo import demo as demo
    from foxhunt_jax.training.extensions import Extensions as Extensions
    from foxhunt_jax.training.run import Run as Run
    from foxhunt_jax.training.search.tune import tune as tune
    from foxhunt_jax.training.sharding import join_hosts as join_hosts
    from foxhunt_jax.training.walk_forward import train as train
    from foxhunt_jax.training.windows import folds as folds

__version__ = "0.5.1"

# Each name is imported when it is first used, so that `foxhunt --help` does not wait for JAX.
_LOCATIONS = {
    "Bars": "market.bars:Bars",
    "Config": "config:Config",
    "Extensions": "training.extensions:Extensions",
    "InputError": "errors:InputError",
    "Other": "readers.joined.other:Other",
    "Panel": "market.panel:Panel",
    "Policy": "deploy.live_policy:LivePolicy",
    "Run": "training.run:Run",
    "backtest": "evaluation.backtest:backtest",
    "best_of": "evaluation.best_of:best_of",
    "compare": "evaluation.comparison.compare:compare",
    "demo": "training.demo:demo",
    "export": "deploy.export:export",
    "folds": "training.windows:folds",
    "inspect_bars": "readers.load:inspect_bars",
    "inspect_panel": "readers.panel.report:inspect_panel",
    "join": "readers.joined.join:join",
    "join_hosts": "training.sharding:join_hosts",
    "load_bars": "readers.load:load_bars",
    "load_panel": "readers.panel.load:load_panel",
    "named_market": "market.synthetic:named_market",
    "paper": "deploy.paper:paper",
    "portfolio_features": "deploy.portfolio.features:portfolio_features",
    "predict": "deploy.predict:predict",
    "sweep": "evaluation.sweep:sweep",
    "synthetic_portfolio": "market.synthetic_portfolio:synthetic_portfolio",
    "train": "training.walk_forward:train",
    "tune": "training.search.tune:tune",
}
__all__ = list(_LOCATIONS)


def __getattr__(name: str) -> Any:
    if name not in _LOCATIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_LOCATIONS[name]}")


def __dir__() -> list[str]:
    return __all__
