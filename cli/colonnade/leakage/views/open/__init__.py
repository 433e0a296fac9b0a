"""What each side received in an open job: a module for each protocol."""
