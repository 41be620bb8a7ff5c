"""Gymnasium environments with finite models and exact answers."""
