"""What compiled code can play in place of an environment. Each world is one file."""
