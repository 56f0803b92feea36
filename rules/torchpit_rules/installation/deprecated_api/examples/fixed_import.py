from math import inf

best_loss = inf
