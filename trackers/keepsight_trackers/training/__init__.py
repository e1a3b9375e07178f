"""Training the bundled network and the dropouts' encoders. `recipe.train` is the way in."""
