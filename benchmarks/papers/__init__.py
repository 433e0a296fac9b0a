"""The three papers that Colonnade builds on, reproduced with networked federations."""
