"""pandas tables, as far as the arrays that come of them. No data file is opened."""
