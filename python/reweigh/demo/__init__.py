"""Two classic analyses, as scripts to read and adapt. `reweigh demo` runs both."""
