"""Images and models, in and out."""
