"""Logged decisions: the `Log`, its readers, and the policies to weigh it by."""
