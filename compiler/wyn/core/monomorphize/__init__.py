"""From the typed tree to the core language. `functions.monomorphize` is the way in."""
