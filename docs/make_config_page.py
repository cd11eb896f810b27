"""Writes config.md from the config's own fields: python docs/make_config_page.py"""

import json
from collections.abc import Iterator
from pathlib import Path

from foxhunt_jax.config import PROFILES, Config

INTRODUCTION = """\
# Config

<!-- Written by make_config_page.py, from the docstrings of the config's fields. -->

`--config` takes a profile or a TOML file, and each `--set section.key=value` changes one key. A key that is left out
has the default below, or with `--run` the run's value. An unknown key or a value out of range is refused, with the
nearest valid one named.

```python
import foxhunt_jax as fx

config = fx.Config.load("production", {"train.folds": 6, "experience.max_position": 2})
```
"""


def profiles() -> Iterator[str]:
    yield "## Profiles\n\n| profile | what it changes |\n|---|---|"
    for name in PROFILES:
        tables = Config.load(name).model_dump(exclude_defaults=True)
        changes = (f"`{table}.{key} = {json.dumps(value)}`" for table in tables for key, value in tables[table].items())
        yield f"| `{name}` | {', '.join(changes) or 'nothing'} |"


def sections() -> Iterator[str]:
    for table, section in Config():
        yield f"\n## `[{table}]`\n\n| key | default | meaning |\n|---|---|---|"
        for key, default in section.model_dump(mode="json").items():
            meaning = " ".join(type(section).model_fields[key].description.split())
            yield f"| `{key}` | {'' if default is None else f'`{json.dumps(default)}`'} | {meaning} |"


def page() -> str:
    return "\n".join([INTRODUCTION, *profiles(), *sections(), ""])


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(page(), encoding="utf-8")
