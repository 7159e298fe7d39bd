"""Two classic analyses, as scripts that use only the public interface. `reweigh demo` runs both."""
