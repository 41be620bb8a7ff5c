"""The Python examples of each page run in order, as a reader would type them.

A comment after a `print` is what it prints, perhaps followed by a colon and a remark. In a loop, it lists
what is printed each time, parted by semicolons.
"""

import ast
import inspect
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))
}


def promised_output(source):
    """For the first line of each `print` that has a comment after it, that comment."""
    lines = source.encode().splitlines()
    return {
        call.lineno: rest.partition("# ")[2]
        for call in ast.walk(ast.parse(source))
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) == "print"
        if "# " in (rest := lines[call.end_lineno - 1][call.end_col_offset :].decode())
    }


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run_and_print_what_their_comments_say(page, tmp_path, monkeypatch, capsys):
    if re.search(r'stable_baselines3|sb3_contrib|PPO"', EXAMPLES[page]):
        pytest.importorskip("stable_baselines3")
    monkeypatch.chdir(tmp_path)
    printed = defaultdict(list)

    def record(*values):
        printed[inspect.currentframe().f_back.f_lineno].append(" ".join(map(str, values)))

    exec(compile(EXAMPLES[page], page, "exec"), {"__name__": "__main__", "print": record})
    assert printed or capsys.readouterr().out or any(tmp_path.iterdir())
    for line, promise in promised_output(EXAMPLES[page]).items():
        output = "; ".join(printed[line])
        assert promise == output or promise.startswith(f"{output}: "), f"It prints {output}"
