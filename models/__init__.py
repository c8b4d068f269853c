"""Scripts that build the models that come with pyaccent."""
