"""Tables of settings that lower floors read. Nothing here imports a numerical library."""
