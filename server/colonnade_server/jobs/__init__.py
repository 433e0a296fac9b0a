"""The server's two jobs: training a model, and scoring rows with it."""
