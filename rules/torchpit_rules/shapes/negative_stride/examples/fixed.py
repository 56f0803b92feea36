import numpy as np
import torch

bgr = np.zeros((4, 4, 3), dtype=np.float32)
rgb = bgr[..., ::-1]
image = torch.from_numpy(rgb.copy())
