"""`python -m colonnade`."""

from colonnade.main import main

main()
