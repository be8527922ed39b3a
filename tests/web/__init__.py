"""The JavaScript runtime in Chromium and in Node, its page, and `wyn view`."""
