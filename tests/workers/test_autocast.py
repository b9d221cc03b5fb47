"""The workers' autocast gives the dtypes that torch's own gives on a GPU."""

import subprocess
import sys

SCRIPT = """
import torch, torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode
from translate.workers import autocast

CALLS = [
    F.linear, torch.matmul, torch.atan2, torch.add, lambda a, b: torch.cat([a, b]), lambda a, b: torch.addcmul(a, b, b),
    lambda a, b: F.conv1d(a, b.unsqueeze(-1)), lambda a, b: a.softmax(-1), lambda a, b: a.sum(),
    lambda a, b: a.mean(),
    lambda a, b: a.sum(dtype=torch.float16), lambda a, b: F.layer_norm(a, [4]), lambda a, b: F.rms_norm(a, [4]),
    lambda a, b: F.gelu(a), lambda a, b: a.exp(), lambda a, b: a**2, lambda a, b: a.norm(), F.mse_loss,
    lambda a, b: F.interpolate(a.unsqueeze(0), scale_factor=2), lambda a, b: torch.einsum("ij,jk", a, b),
]

def dtypes(device):
    torch.set_autocast_dtype("cuda", torch.bfloat16)
    torch.set_autocast_enabled("cuda", True)
    kinds = torch.bfloat16, torch.float32
    pairs = [[torch.ones(4, 4, dtype=each, device=device) for each in (a, b)] for a in kinds for b in kinds]
    found = [[call(*pair).dtype for pair in pairs] for call in CALLS]
    torch.set_autocast_enabled("cuda", False)
    return found

with FakeTensorMode():
    expected = dtypes("cuda")
with autocast.as_on_gpu():
    for device in ("cpu", "meta"):
        wrong = [(n, a, b) for n, (a, b) in enumerate(zip(dtypes(device), expected)) if a != b]
        assert not wrong, wrong
"""


def test_ops_get_a_gpus_dtypes():
    # The rules stay for the life of a process.
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
