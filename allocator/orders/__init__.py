"""From target weights and holdings to orders."""
