"""Redraw the manual's pictures: `python docs/draw_pictures.py [NAME]...`, all of them by default.

To add a picture, show `images/NAME.png` on a page, and let one of that page's examples call
`savefig("NAME.png")`. One that takes too long for an example gets a function in `DRAWINGS` instead.
"""

import re
import sys
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure
from PIL import Image

from gym_mc import BlackjackCasinoEnv, exact
from gym_mc.counting import edge_by_count
from mc_agents import SARSA, MCExploringStarts, OffPolicyMC, QLearning, plots
from mc_agents.experiments import compare
from mc_agents.figures import FIGURES

DOCS = Path(__file__).resolve().parent
IMAGES = DOCS / "images"


def sweep() -> Figure:
    """The example of comparing.md, with more values and seeds."""
    agents = [
        kind(epsilon=epsilon, step_size=0.5, textbook=True)
        for kind in (QLearning, SARSA)
        for epsilon in (0.01, 0.03, 0.1, 0.2, 0.4)
    ]
    result = compare("CliffWalking-v1", agents, episodes=500, seeds=20, points=20, eval_max_steps=100)
    left, right = plots.new_figure(12, 4.2).subplots(1, 2)
    result.select(epsilon=0.1).plot(left, measure="earned")
    left.set_ylim(-100, 0)
    return result.plot(right, measure="earned", against="epsilon")


def casino_card() -> Figure:
    env = BlackjackCasinoEnv()
    agent = MCExploringStarts(starts="adaptive", seed=0).learn(env, total_episodes=50_000_000)
    return plots.strategy_chart(agent, exact.solve(env))


def casino_edge() -> Figure:
    shoe = BlackjackCasinoEnv(decks=6, count="hi-lo")
    counter = OffPolicyMC(epsilon=0.4, seed=0).learn(shoe, total_episodes=500_000_000)
    return plots.count_edges(edge_by_count(shoe, counter, 100_000_000, seed=0))


DRAWINGS: dict[str, Callable[[], Figure]] = {
    **{f"figure-{name}": draw for name, draw in FIGURES.items()},
    "blackjack": FIGURES["5.2"],
    "casino-card": casino_card,
    "casino-edge": casino_edge,
    "sweep": sweep,
}


def shown_pictures() -> dict[str, Callable[[], None] | None]:
    """For each picture that a page shows, what writes it into the working folder, or None if nothing does."""
    writers: dict[str, Callable[[], None] | None] = {}
    for page in [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]:
        text = page.read_text("utf-8")
        examples = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
        run_examples = partial(_run, examples)
        for name in re.findall(r"images/([\w.-]+)\.png\)", text):
            if name in DRAWINGS:
                writers[name] = partial(_save, name)
            elif f'savefig("{name}.png"' in examples:
                writers[name] = run_examples
            else:
                writers.setdefault(name, None)
    return writers


def _save(name: str) -> None:
    DRAWINGS[name]().savefig(f"{name}.png")


def _run(examples: str) -> None:
    with redirect_stdout(StringIO()):
        exec(examples, {"__name__": "__main__"})


def redraw(names: list[str], folder: Path = IMAGES) -> None:
    """Write these pictures, or all that the pages show."""
    writers = shown_pictures()
    if unknown := [name for name in names or writers if not writers.get(name)]:
        sys.exit(f"No page shows {', '.join(unknown)}, or nothing draws it. Pages show {', '.join(writers)}.")
    wanted = {name: writers[name] for name in names or writers}
    for write in dict.fromkeys(wanted.values()):  # a page runs once for all its pictures
        with TemporaryDirectory() as scratch, chdir(scratch):
            write()
            for file in (f"{name}.png" for name in wanted if wanted[name] is write):
                _reduce(Path(file), folder / file)
                print(folder / file)


def _reduce(source: Path, target: Path) -> None:
    """With 256 colours a picture looks the same, and takes far less space."""
    with Image.open(source) as picture:
        picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(target, optimize=True)


if __name__ == "__main__":
    redraw(sys.argv[1:])
