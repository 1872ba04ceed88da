"""A reward under which the expert's decisions are optimal."""
