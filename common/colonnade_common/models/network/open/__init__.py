"""What both sides of the split network share: the schedule, the codecs, and the training of one part."""
