"""What each feature of a portfolio is, for the reader of an exported model."""

from foxhunt_jax.features.panel.inputs import family_of

OF_CLASS = "class_"
# By family. A number at the end of a feature's name is its span in rows.
MEANINGS = {
    "return": "The sum of the moves over the span, each in volatilities, over the square root of the span.",
    "trend": "A moving average over the span less one over four times as many rows, scaled by the volatility.",
    "long_run_return": "The return over about five years of daily rows, scaled as the others are.",
    "skew": "The skew of the recent moves.",
    "volatility": "The logarithm of the volatility over its own long average, scaled.",
    "channel": "Where the close stands between its recent lowest and highest.",
    "cost": "The logarithm of a trade's cost in volatilities, scaled.",
    "season": "The mean move after this date in earlier years, or after this time on earlier days.",
    "carry": "The carry as a yearly Sharpe ratio, averaged over the span and scaled.",
    "classic_rule": "The signal of the trend-and-carry baseline, or of the trend baseline if the bars have no carry.",
    "asset_class": "1 for an instrument of the class in the name, and otherwise 0.",
}


def feature_meaning(name: str) -> str | None:
    """None for a feature that has no entry above."""
    if name.endswith(" (yours)"):
        return "Your column, standardised on the instrument's own past."
    if name.startswith(OF_CLASS):
        return f"The mean of {name.removeprefix(OF_CLASS)} over the live instruments of the same asset class."
    return MEANINGS.get(family_of(name))
