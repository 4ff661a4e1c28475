"""Running hook scripts: their interpreter, their surroundings and their children."""
