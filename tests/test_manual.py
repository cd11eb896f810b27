import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(("page", "printed"), [("training.md", r"edge -?[\d.]+ \d+\n"), ("config.md", "")])
def test_the_examples_run(page, printed, tmp_path, monkeypatch, capsys):
    text = (Path(__file__).parents[1] / "docs" / page).read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    monkeypatch.chdir(tmp_path)

    for example in examples:
        exec(example, {})

    assert examples and re.search(printed, capsys.readouterr().out)
