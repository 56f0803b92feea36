import numpy as np
import torch

bgr = np.zeros((4, 4, 3), dtype=np.float32)
scaled = torch.from_numpy(bgr[..., ::-1] / 255)
packed = torch.from_numpy(np.ascontiguousarray(bgr[..., ::-1]))
