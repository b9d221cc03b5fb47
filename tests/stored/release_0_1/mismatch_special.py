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
             'sizing': {'is': 'Sizing', 'call': 0, 'numbers': (2, 16)},
             'theme': {'is': 'Theme',
                       'fill': 'special',
                       'is_strided': False,
                       'is_padded': False,
                       'has_small_tiles': False,
                       'falls_back': False},
             'inputs': {'is': 'dict',
                        'items': {'x': {'is': 'array',
                                        'dtype': 'float32',
                                        'shape': (2, 16),
                                        'values': [-0.2385765165090561, -1.0934466123580933, 0.15584933757781982,
                                                   0.1749948263168335, -0.9525564312934875, -inf,
                                                   1.1985200643539429, 0.9603641629219055, -1.1074066162109375, inf,
                                                   -0.002002345398068428, 0.22401107847690582, 0.8766147494316101,
                                                   -0.5379231572151184, -0.2994285225868225, 0.9785347580909729,
                                                   1.5817886590957642, -0.2637051045894623, -0.8172095417976379,
                                                   1.4276156425476074, 1.7597544193267822, 1.1749486923217773,
                                                   0.2643733024597168, -0.6843365430831909, nan,
                                                   -0.010811541229486465, -0.593055248260498, 0.7039644718170166,
                                                   -0.4758853316307068, -0.09816504269838333, 0.210737407207489,
                                                   -0.2471412569284439]}}},
             'expected': {'is': 'dict', 'items': {}},
             'rivals': [],
             'has_dropout': False,
             'open': {'is': 'dict', 'items': {}}},
            {'is': 'Manner',
             'reloads': True,
             'tunes': True,
             'pick': 0,
             'reuses': False,
             'launches': True,
             'open_values': 0})}

if __name__ == "__main__":
    result = reproduce(CASE)
    for each in result["diagnostics"]:
        print(f"{each['file']}:{each['line'] or 0}: {each['code']}: {each['message']}")
    print(result["status"])
    sys.exit(result["exit_code"])
