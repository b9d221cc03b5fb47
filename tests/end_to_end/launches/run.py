"""`python run.py FILE TARGET` calls each `case_` function of a translation: on a GPU, or else in the simulator."""

import json
import runpy
import sys
import traceback

import torch

from translate.core.failure import Failure
from translate.gate.toolkits import DEFAULT_ARCH, Mode
from translate.gate.toolkits.launches import Toolkits

path, target = sys.argv[1:]


def simulate(launch):
    """A kernel that does not compile raises what the toolkit would."""
    try:
        launch.simulate(Mode())
    except Failure as failure:
        if failure.kind != "rejected" or target != "cutile":
            raise
        raise sys.modules["cuda.tile"].TileError(failure.message) from None


if not torch.cuda.is_available():
    toolkits = Toolkits(DEFAULT_ARCH)
    toolkits.install_only(target)
    toolkits.begin(simulate)
outcomes = {}
for name, check in runpy.run_path(path, run_name="launches").items():
    if name.startswith("case_"):
        try:
            outcomes[name] = check()
        except BaseException:
            outcomes[name] = traceback.format_exc()
print(json.dumps(outcomes))
