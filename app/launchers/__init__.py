"""Users' own code: the decorators, their calls and checks, and the programs that make those calls."""
