"""What a party keeps on disk: models and checkpoints."""
