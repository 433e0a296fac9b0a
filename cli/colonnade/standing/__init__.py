"""Both ends of an analyst's job: the connection that submits it, and the worker that runs it."""
