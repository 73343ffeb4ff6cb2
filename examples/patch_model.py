"""Runs a model's linear layers on tuned kernels. Usage: patch_model.py [STORE]"""

import sys

import gemmtune
import torch
from torch import nn

gemmtune.configure(db=sys.argv[1] if len(sys.argv) > 1 else None)

device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Sequential(nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 256, bias=False))
model.to(device, torch.bfloat16)
x = torch.randn(4, 256).to(device, torch.bfloat16)

with torch.inference_mode():
    before = model(x)
    gemmtune.patch(model)
    gemmtune.warmup(model, tokens=[4])
    after = model(x)

print(f"largest difference {(after - before).abs().max():.4f}; calls {gemmtune.stats()}")
