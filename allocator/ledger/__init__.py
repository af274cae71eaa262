"""The ledger: target weights and prices in, wealth out."""
