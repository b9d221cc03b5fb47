"""Reproduces a mismatch that tile-translate found. It needs no GPU, and exits with 1 while the two sides differ."""

import sys
from math import inf, nan  # noqa: F401

from translate import reproduce

# fmt: off
CASE = {'format': 1,
 'source': 'lists.py',
 'candidate': None,
 'options': {'source': 'cutile',
             'target': 'triton',
             'examples': (),
             'arch': None,
             'tolerance': 0.0,
             'entry': '',
             'backward': False,
             'precision': ''},
 'inputs': {'is': 'Case',
            'kernel': 'add_rows',
            'instance': 0,
            'grid': (1, 1, 1),
            'arguments': {'is': 'dict',
                          'items': {'rows': [{'is': 'ArrayInput',
                                              'dtype': 'bfloat16',
                                              'shape': (2,),
                                              'strides': (1,),
                                              'values': {'is': 'array',
                                                         'dtype': 'bfloat16',
                                                         'shape': (2,),
                                                         'values': [100.0, 101.0]},
                                              'offset': 0,
                                              'storage': 94698058117120},
                                             {'is': 'ArrayInput',
                                              'dtype': 'bfloat16',
                                              'shape': (2,),
                                              'strides': (1,),
                                              'values': {'is': 'array',
                                                         'dtype': 'bfloat16',
                                                         'shape': (2,),
                                                         'values': [108.0, 109.0]},
                                              'offset': 16,
                                              'storage': 94698058117120}],
                                    'extra': {'is': 'ArrayInput',
                                              'dtype': 'bfloat16',
                                              'shape': (2,),
                                              'strides': (2,),
                                              'values': {'is': 'array',
                                                         'dtype': 'bfloat16',
                                                         'shape': (2,),
                                                         'values': [117.0, 119.0]},
                                              'offset': 34,
                                              'storage': 94698058117120},
                                    'out': {'is': 'ArrayInput',
                                            'dtype': 'float32',
                                            'shape': (2, 2),
                                            'strides': (2, 1),
                                            'values': {'is': 'array',
                                                       'dtype': 'float32',
                                                       'shape': (2, 2),
                                                       'values': [8833498966130688.0, 4.5661310460024164e-41,
                                                                  -5.03179459612262e-22, 3.0895828541433567e-41]},
                                            'offset': 0,
                                            'storage': 94698057765824},
                                    'scale': 0.5,
                                    'negate': True,
                                    'DTYPE': {'is': 'DTypeInput', 'name': 'float32'},
                                    'TILE': 8}},
            'is_example': True,
            'is_real': True,
            'blocks': 48,
            'closure': {'is': 'dict', 'items': {'shift': 3}},
            'program': None}}

if __name__ == "__main__":
    result = reproduce(CASE)
    for each in result["diagnostics"]:
        print(f"{each['file']}:{each['line'] or 0}: {each['code']}: {each['message']}")
    print(result["status"])
    sys.exit(result["exit_code"])
