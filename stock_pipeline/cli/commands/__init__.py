"""One module per command. Each calls a lower layer and prints the result."""
