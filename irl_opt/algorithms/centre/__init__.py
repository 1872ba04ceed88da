"""The rewards that explain a policy: their polytope, draws from it, and its centre."""
