"""Champions of undecorated launchers, written into their source as a diff."""
