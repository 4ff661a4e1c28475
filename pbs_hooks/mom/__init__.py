"""The policies that run on execution hosts. Each event starts a new Python there, so they load no library of ours."""
