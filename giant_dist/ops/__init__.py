"""The hot operators. Each equals a plain dense version, which the tests hold it to."""
