"""The evidence database: tables and queries."""
