"""The user's names for states, actions and their parts, and alignment by them."""
