"""`gym-mc blackjack`: learn the strategy card for a casino's rules."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mc_agents.cli.options import AsJson, Seed
from mc_agents.cli.output import learn_with_bar, show, show_json

_DOTS_PER_INCH = 120


def blackjack(
    decks: Annotated[
        int | None, typer.Option(metavar="N", help="Also play the card with a shoe of N decks.")
    ] = None,
    penetration: Annotated[float, typer.Option(help="The share of a shoe dealt before a shuffle.")] = 0.75,
    dealer_hits_soft_17: Annotated[
        bool, typer.Option("--dealer-hits-soft-17", "--h17", help="The dealer takes a card on soft 17.")
    ] = False,
    blackjack_pays: Annotated[str, typer.Option(metavar="ODDS", help="Such as 3:2, 6:5 or 1.5.")] = "3:2",
    double_after_split: Annotated[bool, typer.Option(help="Whether a split hand may double.")] = True,
    max_hands: Annotated[int, typer.Option(metavar="N", help="The most hands that splits can make.")] = 4,
    surrender: Annotated[bool, typer.Option("--surrender", help="Allow late surrender.")] = False,
    rounds: Annotated[float, typer.Option(metavar="N", help="Rounds to learn from.")] = 50_000_000,
    seed: Seed = 0,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Also draw the card, as a PNG.")] = None,
    as_json: AsJson = False,
) -> None:
    """Learn the strategy card for your own house rules from nothing, and check it against the exact one.

    It learns with an infinite deck, whose card is all but that of four decks or more.

    Example: `gym-mc blackjack --dealer-hits-soft-17 --surrender --blackjack-pays 6:5 --decks 6`
    """
    from gym_mc import BlackjackCasinoEnv, exact
    from gym_mc.checks import whole_number
    from gym_mc.envs.casino.card import DEALER_NAMES, strategy_card
    from gym_mc.files import check_writable, replacing
    from mc_agents.cli.chart import card_text
    from mc_agents.experiments.scoring import score
    from mc_agents.monte_carlo.exploring_starts import MCExploringStarts

    rules: dict[str, Any] = {
        "dealer_hits_soft_17": dealer_hits_soft_17,
        "blackjack_pays": _odds(blackjack_pays),
        "double_after_split": double_after_split,
        "max_hands": max_hands,
        "surrender": surrender,
    }
    rounds = whole_number("--rounds", rounds, low=2)
    env, shoe = BlackjackCasinoEnv(**rules), BlackjackCasinoEnv(decks, penetration, **rules)
    if plot:
        check_writable(plot)
    agent, optimal = MCExploringStarts(starts="adaptive", seed=seed), exact.solve(env)
    seconds = learn_with_bar(agent, env, rounds, "episodes", "Learning")
    edge, panels = -exact.evaluate(env, agent).mean_return, strategy_card(agent, optimal)
    played = score(shoe, agent, rounds, seed=seed) if decks else None
    if plot:
        from mc_agents.plots import strategy_chart

        with replacing(plot) as file:
            strategy_chart(agent, optimal).savefig(file, format="png", dpi=_DOTS_PER_INCH)

    if as_json:
        card = {
            hand: dict(zip(DEALER_NAMES, row, strict=True))
            for panel in panels
            for hand, row in zip(panel.hands, panel.letters.tolist(), strict=True)
        }
        result = {**rules, "rounds": rounds, "seed": seed, "house_edge": edge}
        result["optimal_house_edge"] = -optimal.mean_return
        if played:
            result["shoe"] = {
                "decks": decks,
                "penetration": penetration,
                "house_edge": -played.mean_return,
                "standard_error": played.standard_error,
            }
        show_json({**result, "card": card})
        return
    show(card_text(panels), "", f"Learnt from {rounds:,} rounds with an infinite deck, in {seconds:.1f} s.")
    show(f"House edge: {edge:.3%} against this card, {-optimal.mean_return:.3%} against the exact optimum.")
    if played:
        margin = played.interval[1] - played.mean_return
        show(f"With a {decks}-deck shoe: {-played.mean_return:.3%} ± {margin:.3%} against this card.")


def _odds(text: str) -> float:
    won, _, staked = text.replace("/", ":").partition(":")
    try:
        return float(won) / float(staked or 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"--blackjack-pays must be odds such as 3:2, or a number, not {text!r}.") from None
