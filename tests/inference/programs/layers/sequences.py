import argparse

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

parser = argparse.ArgumentParser()
parser.add_argument("--layers", type=int, default=2)
args = parser.parse_args([])

ids = torch.randint(0, 10, (3, 5))
words = nn.Embedding(10, 8)(ids)  # -> float32 [3, 5, 8] grad
vectors = torch.ones(10, 4).double()
fixed = nn.Embedding.from_pretrained(vectors)(ids)  # -> float64 [3, 5, 4] no-grad

lstm = nn.LSTM(8, 6, args.layers, batch_first=True, bidirectional=True)
lstm.flatten_parameters()
out, (h, c) = lstm(words)  # -> [3, 5, 12] strided; [4, 3, 6] contiguous; [4, 3, 6]

packed = pack_padded_sequence(words, [5, 3, 2], batch_first=True)
steps, (h, c) = lstm(packed)  # -> unknown; [4, 3, 6]; [4, 3, 6]
rows = steps.data  # -> [?, 12]
padded, lengths = pad_packed_sequence(steps)  # -> [?, 3, 12] grad; int64 [3]

state = nn.GRUCell(8, 4)(words[:, 0])  # -> [3, 4]

attention = nn.MultiheadAttention(8, 2, batch_first=True)
mixed, weights = attention(words, words, words)  # -> [3, 5, 8] strided; [3, 5, 5]
heads = words.view(3, 5, 2, 4).transpose(1, 2)
looked = F.scaled_dot_product_attention(heads, heads, heads)  # -> float32 [3, 2, 5, 4]

block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
encoder = nn.TransformerEncoder(block, args.layers)
mask = nn.Transformer.generate_square_subsequent_mask(5)  # -> float32 [5, 5]
encoded = encoder(words, mask=mask)  # -> float32 [3, 5, 8] grad contiguous

logits = nn.Linear(8, 10)(encoded).transpose(1, 2)
each = F.cross_entropy(logits, ids, reduction="none")  # -> float32 [3, 5] grad
loss = nn.CrossEntropyLoss(ignore_index=0)(logits, ids)  # -> float32 [] grad


class Focal(nn.modules.loss._Loss):
    def __init__(self):
        super().__init__(reduction="none")

    def forward(self, scores, labels):
        return F.cross_entropy(scores, labels, reduction=self.reduction)


focal = Focal()(logits, ids)  # -> [3, 5]
