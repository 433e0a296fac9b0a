"""What is asked, with no path, key or address."""
