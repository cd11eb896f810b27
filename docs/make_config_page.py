"""Writes config.md from the config's own fields: python docs/make_config_page.py"""

import ast
import inspect
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from foxhunt_jax.config import PROFILES, Config

INTRODUCTION = """\
# Config

<!-- Written by make_config_page.py, from the docstrings of the config's fields. -->

Every setting has a name of the form `section.key`. You can change settings on the command line, in a TOML file or from
Python. This command starts from the `production` profile, which is a named set of settings, and changes two keys:

```sh
foxhunt train es.parquet --instrument ES --out runs/es \\
  --config production --set train.folds=6 --set experience.max_position=2
```

Python takes the same profile and keys:

```python
import foxhunt_jax as fx

config = fx.Config.load("production", {"train.folds": 6, "experience.max_position": 2})
```

`--config` also takes a TOML file, with a table for each section:

```toml
[train]
folds = 6

[experience]
max_position = 2
```

A key that you leave out has the default that is listed below, with three exceptions. `train` and `tune`
[choose a few keys to suit the bars](training.md#defaults-that-follow-the-bars). A backtest of your own positions
starts from the `plain` profile. A command with `--run` starts from the settings that the run was trained with. An
unknown key or a value out of range is refused, and the message names the nearest valid one.

The [glossary](glossary.md) defines the terms that this page uses. In the names of the `[normalizer]` keys, `margin`
stands for the clamp multiple and has nothing to do with an exchange's margin. In `dqn.cooldown_span`, `cooldown` stands
for the annealing of the learning rate.
"""

PROFILES_HEADER = """\
## Profiles

`default` suits a CPU, and `production` is a larger job for a GPU. `smoketest` trains in seconds, to try a set-up.
`plain` keeps the trading costs and turns every risk limit off. `portfolio` is for many instruments in one account, and
lies under any other config that a portfolio is trained with.

| profile | what it changes |
|---|---|"""

PURPOSES = {
    "instrument": "The contract's size, costs, currency and clock. See [Instruments](instruments.md).",
    "data": "How files of bars and of positions are read. See [Data](data.md).",
    "experience": "The account, its risk limits and the learner's reward. See [The trading rule](rule.md).",
    "challenge": "A funded account's test. See [Challenges](challenges.md).",
    "portfolio": "The risk target and the caps of an account of many instruments. See [Portfolios](portfolios.md).",
    "forecast": "The model of coming moves that a learner trains on. See [The forecast](forecast.md).",
    "network": "The size and shape of the policy's network. See [The learners](learners.md#the-network).",
    "learner": "Training settings that PPO and DQN share. See [The learners](learners.md).",
    "normalizer": "How rewards are clipped and values are scaled. See [The learners](learners.md#the-normaliser).",
    "regime": "Extra exploration for a policy that has stopped trading. See [The learners](learners.md#optional-aids).",
    "inventory": "An optional training penalty on large positions. See [The learners](learners.md#optional-aids).",
    "ppo": "The default learner. See [The learners](learners.md#ppo).",
    "dqn": "The alternative to PPO. See [DQN](dqn.md).",
    "direct": "The default learner of a portfolio. See [Portfolios](portfolios.md#the-direct-learner).",
    "train": "The walk-forward schedule: folds, seeds and steps. See [Training](training.md#walk-forward).",
    "eval": "How a result is evaluated and judged. See [The verdict](verdict.md).",
    "tune": "The hyperparameter search. See [Search](search.md).",
}


def profiles() -> Iterator[str]:
    yield PROFILES_HEADER
    for name in PROFILES:
        tables = Config.load(name).model_dump(exclude_defaults=True)
        changes = (f"`{table}.{key} = {json.dumps(value)}`" for table in tables for key, value in tables[table].items())
        yield f"| `{name}` | {', '.join(changes) or 'nothing'} |"


def field_docstrings(section: type) -> dict[str, str]:
    """By key: the string that follows each field in the class's source."""
    [definition] = ast.parse(inspect.getsource(section)).body
    return {
        field.target.id: following.value.value
        for field, following in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr)
    }


def sections() -> Iterator[str]:
    for table, section in Config():
        yield f"\n## `[{table}]`\n\n{PURPOSES[table]}\n\n| key | default | meaning |\n|---|---|---|"
        docstrings = field_docstrings(type(section))
        for key, default in section.model_dump(mode="json").items():
            meaning = " ".join(docstrings[key].split())
            yield f"| `{key}` | {'' if default is None else f'`{json.dumps(default)}`'} | {meaning} |"


def page() -> str:
    return "\n".join([INTRODUCTION, *profiles(), *sections(), ""])


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(page(), encoding="utf-8")
