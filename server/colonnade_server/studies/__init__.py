"""The server's side of a study: what it proposes, the wait for approval, and its own ledger."""
