"""Agents that learn from the immediate reward alone (Sutton & Barto, chapter 2)."""
