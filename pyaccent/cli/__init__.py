"""The pyaccent command. Modules parse arguments and print; the layers below do the work."""
