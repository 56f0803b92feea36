"""Config files, and the libraries that read them or hold their values."""
