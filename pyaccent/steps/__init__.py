"""One module for each script of steps/, utils/ and local/, with a function of the same name."""
