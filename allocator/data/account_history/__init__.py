"""A real account's valuations and flows, and the returns that they imply."""
