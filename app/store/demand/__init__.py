"""What production calls."""
