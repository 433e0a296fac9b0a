"""What every role shares. Private: the public API is what `colonnade` exports."""
