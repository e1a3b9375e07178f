"""The `keepsight` command line."""
