"""What every description of a library is made from: signatures, rows, results and names."""
