"""What the data leave open about the weights, whichever method estimated them."""
