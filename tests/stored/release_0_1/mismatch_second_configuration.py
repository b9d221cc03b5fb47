"""Reproduces a mismatch that tile-translate found. It needs no GPU, and exits with 1 while the two sides differ."""

import sys
from math import inf, nan  # noqa: F401

from translate import reproduce

# fmt: off
CASE = {'format': 1,
 'source': 'scale_torch.py',
 'candidate': 'scale_port.py',
 'options': {'source': 'torch',
             'target': 'triton',
             'examples': ('scale(f32[3, 40])',),
             'arch': None,
             'tolerance': 0.0,
             'entry': '',
             'backward': False,
             'precision': ''},
 'inputs': ({'is': 'Sample',
             'sizing': {'is': 'Sizing', 'call': 0, 'numbers': (2, 2)},
             'theme': {'is': 'Theme',
                       'fill': 'signed',
                       'is_strided': False,
                       'is_padded': False,
                       'has_small_tiles': False,
                       'falls_back': False},
             'inputs': {'is': 'dict',
                        'items': {'x': {'is': 'array',
                                        'dtype': 'float32',
                                        'shape': (2, 2),
                                        'values': [-0.002095970790833235, -0.28361815214157104, -0.2790602147579193,
                                                   -2.098841905593872]}}},
             'expected': {'is': 'dict', 'items': {}},
             'rivals': [],
             'has_dropout': False,
             'open': {'is': 'dict', 'items': {}}},
            {'is': 'Manner',
             'reloads': True,
             'tunes': True,
             'pick': 1,
             'reuses': False,
             'launches': True,
             'open_values': 0})}

if __name__ == "__main__":
    result = reproduce(CASE)
    for each in result["diagnostics"]:
        print(f"{each['file']}:{each['line'] or 0}: {each['code']}: {each['message']}")
    print(result["status"])
    sys.exit(result["exit_code"])
