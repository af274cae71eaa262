"""What is believed of the coming returns: a prior, a risk model, and what they make of one close."""
