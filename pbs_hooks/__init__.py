"""Everything that touches PBS or the file system. Nothing in this package is public but the command."""
