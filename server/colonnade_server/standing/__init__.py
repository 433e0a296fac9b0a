"""The lasting server: its store of jobs, their queue, and what analysts may ask and see."""
