"""Small tasks from Sutton and Barto. Each states its rules once, and its model follows from them."""
