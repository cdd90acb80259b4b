"""Read-only queries for pages and metrics."""
