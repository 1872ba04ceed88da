"""Arrays, linear solves, fill, scale and tolerances. Nothing here knows of MDPs or programs."""
