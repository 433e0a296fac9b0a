"""The programs on shares. Each has its plan, its inputs, its result, what it opens and its forecast."""
