"""Reproduces a mismatch that tile-translate found. It needs no GPU, and exits with 1 while the two sides differ."""

import sys
from math import inf, nan  # noqa: F401

from translate import reproduce

# fmt: off
CASE = {'format': 1,
 'source': 'factory.py',
 'candidate': None,
 'options': {'source': 'tilelang',
             'target': 'cutile',
             'examples': (),
             'arch': 'sm_100',
             'tolerance': 0.001,
             'entry': '',
             'backward': False,
             'precision': ''},
 'inputs': {'is': 'Case',
            'kernel': 'main',
            'instance': 11,
            'grid': (1, 1, 1),
            'arguments': {'is': 'dict',
                          'items': {'X': {'is': 'ArrayInput',
                                          'dtype': 'float32',
                                          'shape': (12,),
                                          'strides': (1,),
                                          'values': {'is': 'array',
                                                     'dtype': 'float32',
                                                     'shape': (12,),
                                                     'values': [100.0, 101.0, 102.0, 103.0, 104.0, 105.0, 106.0,
                                                                107.0, 108.0, 109.0, 110.0, 111.0]},
                                          'offset': 0,
                                          'storage': 94840101276032},
                                    'Y': {'is': 'ArrayInput',
                                          'dtype': 'float32',
                                          'shape': (12,),
                                          'strides': (1,),
                                          'values': {'is': 'array',
                                                     'dtype': 'float32',
                                                     'shape': (12,),
                                                     'values': [-12.0, -12.0, -12.0, -12.0, -12.0, -12.0, -12.0,
                                                                -12.0, -12.0, -12.0, -12.0, -12.0]},
                                          'offset': 0,
                                          'storage': None}}},
            'is_example': True,
            'is_real': True,
            'blocks': 1000000000,
            'closure': None,
            'program': {'is': 'Invocation',
                        'route': ('scale', 'main'),
                        'calls': ({'is': 'Call',
                                   'function': 'scale',
                                   'arguments': {'is': 'dict',
                                                 'items': {'N': 12, 'dtype': {'is': 'torch', 'name': 'float32'}}},
                                   'inner': ''},),
                        'keywords': None,
                        'measured': {'is': 'dict', 'items': {}},
                        'returns': ('Y',),
                        'setting': {'is': 'dict',
                                    'items': {'block': 32, 'N': 12, 'dtype': {'is': 'torch', 'name': 'float32'}}},
                        'has_odd_tiles': False,
                        'constants': {'is': 'dict', 'items': {}}}}}

if __name__ == "__main__":
    result = reproduce(CASE)
    for each in result["diagnostics"]:
        print(f"{each['file']}:{each['line'] or 0}: {each['code']}: {each['message']}")
    print(result["status"])
    sys.exit(result["exit_code"])
