"""What runs an algorithm's rules: the drivers, and the training loop around them."""
