"""Which packages a project runs on, from its environment's metadata or its pins."""
