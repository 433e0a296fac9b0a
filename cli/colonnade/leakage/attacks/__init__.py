"""The attacks, as mathematics on arrays. Where one has several forms, the strongest on this job counts."""
