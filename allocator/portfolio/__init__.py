"""Rules that turn what is known at a close into target weights."""
