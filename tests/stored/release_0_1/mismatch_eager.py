"""Reproduces a mismatch that tile-translate found. It needs no GPU, and exits with 1 while the two sides differ."""

import sys
from math import inf, nan  # noqa: F401

from translate import reproduce

# fmt: off
CASE = {'format': 1,
 'source': 'eager.py',
 'candidate': None,
 'options': {'source': 'tilelang',
             'target': 'triton',
             'examples': (),
             'arch': None,
             'tolerance': 0.0,
             'entry': '',
             'backward': False,
             'precision': ''},
 'inputs': {'is': 'Case',
            'kernel': 'scale',
            'instance': 9,
            'grid': (1, 1, 1),
            'arguments': {'is': 'dict',
                          'items': {'X': {'is': 'ArrayInput',
                                          'dtype': 'int32',
                                          'shape': (10,),
                                          'strides': (1,),
                                          'values': {'is': 'array',
                                                     'dtype': 'int32',
                                                     'shape': (10,),
                                                     'values': [200, 201, 202, 203, 204, 205, 206, 207, 208, 209]},
                                          'offset': 0,
                                          'storage': 94765500809344},
                                    'Y': {'is': 'ArrayInput',
                                          'dtype': 'float32',
                                          'shape': (10,),
                                          'strides': (1,),
                                          'values': {'is': 'array',
                                                     'dtype': 'float32',
                                                     'shape': (10,),
                                                     'values': [-12.0, -12.0, -12.0, -12.0, -12.0, -12.0, -12.0,
                                                                -12.0, -12.0, -12.0]},
                                          'offset': 0,
                                          'storage': None}}},
            'is_example': True,
            'is_real': True,
            'blocks': 1000000000,
            'closure': None,
            'program': {'is': 'Invocation',
                        'route': ('scale',),
                        'calls': (),
                        'keywords': {'is': 'dict', 'items': {'block': 64}},
                        'measured': {'is': 'dict', 'items': {'N': 10}},
                        'returns': ('Y',),
                        'setting': {'is': 'dict', 'items': {'block': 64, 'N': 10}},
                        'has_odd_tiles': False,
                        'constants': {'is': 'dict', 'items': {}}}}}

if __name__ == "__main__":
    result = reproduce(CASE)
    for each in result["diagnostics"]:
        print(f"{each['file']}:{each['line'] or 0}: {each['code']}: {each['message']}")
    print(result["status"])
    sys.exit(result["exit_code"])
