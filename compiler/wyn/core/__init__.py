"""The small typed core language, and its reference interpreter."""
