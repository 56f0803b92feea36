"""Model summaries, and refactorings that write the code which people write again and again."""
