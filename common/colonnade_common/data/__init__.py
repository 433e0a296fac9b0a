"""A party's own data: tables, signals, column steps and local encoders. Nothing here talks to a peer."""
