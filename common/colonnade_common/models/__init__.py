"""One folder for each model: its settings, its Spec and its program."""
