import hashlib
import json
from pathlib import Path

import pandas as pd
import pytest

import foxhunt_jax as fx

STORED = Path(__file__).parents[1] / "stored" / "release-0.2.0"


def edited(source, target, edit):
    file = json.loads(source.read_text())
    edit(file["state"])
    file["sha256"] = hashlib.sha256(json.dumps(file["state"]).encode()).hexdigest()
    target.write_text(json.dumps(file))
    return target


def test_an_account_that_format_1_restarted_after_a_liquidation_gets_flat(tmp_path):
    breaches = {"before.breaches": 1, "ledger.breaches": 1}
    path = edited(STORED / "replayed_state.json", tmp_path / "es.json", lambda state: state["books"].update(breaches))
    order = fx.Policy.load(STORED / "ppo", path).order
    assert (order.quantity, order.order_type, order.reason) == (-4, "market", "liquidated")


def test_an_account_of_format_1_books_missed_bars_by_the_brokers_position():
    rows = pd.read_parquet(STORED / "bars.parquet")
    policy = fx.Policy.load(STORED / "ppo", STORED / "replayed_state.json")
    policy.update(rows[:5550])
    assert policy.correct(4).equity_usd == 320_160.5 + 200 * (rows["close"][5549] - rows["close"][5499])


def test_the_last_bar_of_format_1_is_still_known_once_later_ones_have_come():
    rows = pd.read_parquet(STORED / "bars.parquet")[5499:5502]
    policy = fx.Policy.load(STORED / "ppo", STORED / "replayed_state.json")
    order = policy.update(rows.to_dict("records"))

    assert policy.update(rows.to_dict("records")) == order
    with pytest.raises(fx.InputError, match="differs from the one already given"):
        policy.update(rows.assign(high=rows["high"] + [1, 0, 0]).to_dict("records"))


def test_a_state_of_format_1_is_still_refused_under_other_limits():
    with pytest.raises(fx.InputError, match="other costs or limits"):
        fx.Policy.load(
            STORED / "ppo", STORED / "fresh_state.json", fx.Config.checked({"experience": {"max_position": 2}})
        )


def test_a_state_from_before_a_key_was_added_opens_with_its_default(run, rows, tmp_path):
    path = tmp_path / "es.json"
    order = fx.predict(rows, run, state=path)
    edited(path, path, lambda state: state["terms"]["experience"].pop("daily_loss_usd"))
    assert fx.Policy.load(run, path).order == order
