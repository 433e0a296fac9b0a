"""Other systems, measured for comparison. Each lives in an environment of its own under .peers/."""
