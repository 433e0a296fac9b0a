"""What both sides of the open split network share: the schedule, the codecs, and the training of one part."""
