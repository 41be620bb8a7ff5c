"""Monte Carlo, bandit and temporal-difference agents."""
