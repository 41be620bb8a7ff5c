"""The pieces that algorithms are written from: how to act, and how to move an estimate."""
