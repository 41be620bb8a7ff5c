"""Agents that learn from the returns of whole episodes (Sutton & Barto, chapter 5)."""
