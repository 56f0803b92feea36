"""The state of one run, and how it forks, joins and widens. Knows no syntax and no op."""
