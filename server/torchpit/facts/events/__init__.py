"""What a program does, in the order in which it runs. Each event is a class."""
