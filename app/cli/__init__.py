"""The command line. Commands import their heavy dependencies only when they run."""
