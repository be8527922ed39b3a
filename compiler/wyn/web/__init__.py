"""The JavaScript runtime and its page, and what a build needs for them. See `docs/web.md`."""
