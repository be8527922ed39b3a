"""`wyn view`: a program that is drawn live, in a window or a browser, as its files change."""
