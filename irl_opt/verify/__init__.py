"""Checking an answer from the model and the declaration alone. It never imports the compiler."""
