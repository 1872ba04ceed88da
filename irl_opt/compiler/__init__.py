"""How a declaration becomes a linear program, and how its answer is read back."""
