"""Connections, transactions, the schema, and what all queries share."""
