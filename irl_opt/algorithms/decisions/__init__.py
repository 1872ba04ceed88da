"""From a reward to a decision: the centre, predictions, safe policies and questions."""
