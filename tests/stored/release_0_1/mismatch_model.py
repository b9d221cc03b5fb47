"""Reproduces a mismatch that tile-translate found. It needs no GPU, and exits with 1 while the two sides differ."""

import sys
from math import inf, nan  # noqa: F401

from translate import reproduce

# fmt: off
CASE = {'format': 1,
 'source': 'model.py',
 'candidate': 'model_draft.py',
 'options': {'source': 'torch',
             'target': 'triton',
             'examples': ('Scale(24)(f32[5, 24])',),
             'arch': None,
             'tolerance': 0.0,
             'entry': 'Scale',
             'backward': True,
             'precision': 'tf32'},
 'inputs': ({'is': 'Sample',
             'sizing': {'is': 'Sizing', 'call': 0, 'numbers': (2, 2, 2)},
             'theme': {'is': 'Theme',
                       'fill': 'positive',
                       'is_strided': False,
                       'is_padded': False,
                       'has_small_tiles': False,
                       'falls_back': False},
             'inputs': {'is': 'dict',
                        'items': {'x': {'is': 'array',
                                        'dtype': 'float32',
                                        'shape': (2, 2),
                                        'values': [0.9201034307479858, 0.1166452169418335, 0.16439151763916016,
                                                   0.7379193902015686]},
                                  'self.weight': {'is': 'array',
                                                  'dtype': 'float32',
                                                  'shape': (2,),
                                                  'values': [-0.4867807626724243, -0.6038215756416321]},
                                  'the gradient of the result': {'is': 'array',
                                                                 'dtype': 'float32',
                                                                 'shape': (2, 2),
                                                                 'values': [-0.19741509854793549,
                                                                            1.9427834749221802, -1.4017020463943481,
                                                                            -0.7625571489334106]}}},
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
