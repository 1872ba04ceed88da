"""Methods that are each a short loop over Problems."""
