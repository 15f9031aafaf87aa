"""What a variable of a callback can hold."""
