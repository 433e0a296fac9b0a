"""The mathematics of the defences. Importing this loads neither torch nor SciPy."""

from colonnade_common.privacy.response import keep_probability, randomised_response

__all__ = ["keep_probability", "randomised_response"]
