"""From a reward to a decision: predictions, questions and safe policies."""
