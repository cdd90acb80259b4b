"""Which config a patch gives to which row counts."""
