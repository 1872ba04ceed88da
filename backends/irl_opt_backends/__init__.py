"""One backend per solver library. Each is imported only when it is asked for."""
