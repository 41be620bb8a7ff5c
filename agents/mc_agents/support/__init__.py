"""Plumbing that every layer may use: files, arguments, tables of text and the progress bar."""
