"""The papers' worlds, and random MDPs."""
