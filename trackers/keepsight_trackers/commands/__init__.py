"""Commands that this package adds to `keepsight`. Each loads what it needs only when it runs."""
