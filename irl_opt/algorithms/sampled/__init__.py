"""Rewards from estimated margins: Ng and Russell's sections 4 and 5."""
