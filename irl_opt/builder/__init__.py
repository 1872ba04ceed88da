"""The modelling language and its compiler: the only place where MDPs meet linear programs."""
