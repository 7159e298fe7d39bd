"""The user's table, as plain columns of numbers or labels."""
