"""Running a user's program, and recording what it calls and launches."""
