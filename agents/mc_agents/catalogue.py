"""Every agent, as `from mc_agents import ...` offers them."""

from mc_agents.agent import Agent
from mc_agents.bandits.epsilon_greedy import EpsilonGreedy
from mc_agents.bandits.explore_then_commit import ExploreThenCommit
from mc_agents.bandits.gradient import GradientBandit
from mc_agents.bandits.imed import IMED
from mc_agents.bandits.kl_ucb import KLUCB
from mc_agents.bandits.lin_ucb import LinUCB
from mc_agents.bandits.linear_thompson import LinearThompson
from mc_agents.bandits.thompson import Thompson
from mc_agents.bandits.ucb1 import UCB1
from mc_agents.bandits.ucb1_tuned import UCB1Tuned
from mc_agents.monte_carlo.exploring_starts import MCExploringStarts
from mc_agents.monte_carlo.off_policy import OffPolicyMC
from mc_agents.monte_carlo.off_policy_prediction import OffPolicyMCPrediction
from mc_agents.monte_carlo.on_policy import OnPolicyMC
from mc_agents.monte_carlo.prediction import MCPrediction
from mc_agents.monte_carlo.reinforce import REINFORCE
from mc_agents.monte_carlo.ucb import MCUCB
from mc_agents.planning.dyna_q import DynaQ
from mc_agents.planning.mcts import MCTS
from mc_agents.temporal_difference.double_q_learning import DoubleQLearning
from mc_agents.temporal_difference.expected_sarsa import ExpectedSARSA
from mc_agents.temporal_difference.prediction import TDPrediction
from mc_agents.temporal_difference.q_learning import QLearning
from mc_agents.temporal_difference.sarsa import SARSA

__all__ = [
    "AGENTS",
    "IMED",
    "KLUCB",
    "MCTS",
    "MCUCB",
    "REINFORCE",
    "SARSA",
    "UCB1",
    "Agent",
    "DoubleQLearning",
    "DynaQ",
    "EpsilonGreedy",
    "ExpectedSARSA",
    "ExploreThenCommit",
    "GradientBandit",
    "LinUCB",
    "LinearThompson",
    "MCExploringStarts",
    "MCPrediction",
    "OffPolicyMC",
    "OffPolicyMCPrediction",
    "OnPolicyMC",
    "QLearning",
    "TDPrediction",
    "Thompson",
    "UCB1Tuned",
]

AGENTS: dict[str, type[Agent]] = {
    name: globals()[name] for name in __all__ if name not in ("AGENTS", "Agent")
}
