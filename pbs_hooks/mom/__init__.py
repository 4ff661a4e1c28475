"""The policies that run on execution hosts. Each event starts a new Python there, so they import no library."""
