"""The server's labels: reading them, dividing the rows, and randomised response."""
