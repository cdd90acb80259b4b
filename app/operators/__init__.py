"""What the tuner needs of an operator: one protocol, and its launches as data."""
