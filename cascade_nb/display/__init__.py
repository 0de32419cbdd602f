"""ViewedRun a run: live, saved and in a terminal."""
