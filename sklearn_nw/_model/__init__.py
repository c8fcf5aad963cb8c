"""What a fit produces: the fitted model and its uncertainty."""
