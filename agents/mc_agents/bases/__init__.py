"""Base classes that agents of several families share."""
