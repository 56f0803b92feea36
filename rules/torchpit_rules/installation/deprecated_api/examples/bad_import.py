from torch._six import inf

best_loss = inf
