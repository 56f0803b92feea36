"""Process groups, collectives, and code that runs in other processes and threads."""
