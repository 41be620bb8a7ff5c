"""The loops that feed experience to an algorithm's rules."""
