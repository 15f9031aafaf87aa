"""One class for each kind of value that a variable of a callback can hold."""
