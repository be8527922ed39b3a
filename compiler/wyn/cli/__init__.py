"""The `wyn` command."""
