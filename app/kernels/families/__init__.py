"""The base classes, tile rules and host-side helpers of related operators."""
