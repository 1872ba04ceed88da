"""MDPs, policies, features, logs and planning. Nothing here knows of linear programs."""
