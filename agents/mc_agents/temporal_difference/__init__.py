"""The one-step baselines that Monte Carlo is compared with (Sutton & Barto, chapter 6)."""
