"""Agents that plan with a model (Sutton & Barto, chapter 8)."""
