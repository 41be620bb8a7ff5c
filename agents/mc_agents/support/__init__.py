"""Plumbing that every layer may use: files, arguments, seeds and tables of text."""
