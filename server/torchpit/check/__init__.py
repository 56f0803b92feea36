"""Runs the rules over traces and crashes. The one entry for the server and the commands."""
