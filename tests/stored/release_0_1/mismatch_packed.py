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
             'examples': ('scale(bf16[1, 1100])',),
             'arch': None,
             'tolerance': 0.0,
             'entry': '',
             'backward': False,
             'precision': ''},
 'inputs': ({'is': 'Sample',
             'sizing': {'is': 'Sizing', 'call': 0, 'numbers': (1, 1025)},
             'theme': {'is': 'Theme',
                       'fill': 'positive',
                       'is_strided': False,
                       'is_padded': False,
                       'has_small_tiles': False,
                       'falls_back': False},
             'inputs': {'is': 'dict',
                        'items': {'x': {'is': 'array',
                                        'dtype': 'bfloat16',
                                        'shape': (1, 1025),
                                        'values': 'eJwdlXd0zncYxSlJjVhZjVEJ0cQmESV5f8+9QgQRkZDECCGpVZsQI0OkOD32KhJKpdqoDrVaK2rX4bSOaq06tWet6iHkGL163n/e85739/3e597Pc3+eXO0aywgmsjMzzQcr8DZ9kcQfEc2nGICalsNGvI6/kcH6+nUyD6I8o1iMARbF43B4Ej3Zlf7c49qNRPZjACOxHL3ZlF6swHnoxol08SWuW2cMoB/H8Ab82Qd1+C0GstQymck1mI0W2GT9eAEl6M5AkpGspxPmOLWZq/vKswdT0AuDGeeE8rWFMQdpmIuRAH2Yx+EMs4PowZGszXOYyKFszVqYiFBchR9NJ0Q5j52/kMnKyGUErsHHiWWstO9DGyxGNtKcvpzCBL6yZF6Vil1Yj/tYYsc0Tb49QwPGsBKG0UPzD+THaCVn8liOjeVXMEfp5lu2EpGu9mwuB9pyOdwxiI3w3FbAuAsrzZG26nyNxgzneQSwEofIm7vYbKNdcfwGU+jlNOF8qyLfgpAvN715zbozm8/RiTMYiLPSm82WXGremimLZdiGSTyANnRjN9bkYlRgutRMJZiJw1YVbvrek5/gN8y3YN31Ay5bPKvRnUuwA+Wx0C4iWSeNVk5fWAQ2IJutGMQqmv2S/P7OWWjbMBhD2J7bMZztpHMuQnjUZigBX+m5gwP4F0Fi4QQi0JGnsBvNuQd/oByK4SXXGsiZk3Iug0mauxp/xS1nkFLN4AAmogNPSEMm79gDnLabqIVDWGVucjgGN7FKd54Rex/puTymMpZt+CfWycOz+Fqz53CEOHkLFzTfYykeh0cIVfJL7F12kNd7cFRUfSmHuvJThLM+ljphousz7DBPPMFDKW7CLagtuhPwXP54yJsFmuuc46fnPNgSax138ZWi89ajHcNEbwCjdcb7mjqKp6R1FaZgje6tyPviLZMXzZcbrBGG8qFou4CL2IJBejZJvGyRSi/ORE1Owzy44TQ2YjTjtCnnscYuKY2Wyr0Xn+j/CQyW5gTtwzT5FcBi66vvvujDeL6DF6gv9s+4ivA5rqCDVUe6tniMCEnkbZutXV4r97xYYp3Fw2R9vLWnMy2JQ3EPw9DTwtkDiXKX2uxK0nAMEZqoP3uL04u6Zb8YfASyAU5qo3+GD6KxHQkivKPc6kIPvif/SiIKtXHz0Qc+dLRxGdLanbusBrtIZRGiRFMAHX0WSGMpVovmK6Llvi3DVcuFN0/jd/RGK5Hqh3Oopadrat8ClUw2knVegPpivOaK4i82CXVF+0ID1yFXuecqrY44YYHK6pByG6t/j+IEhIn87uqbUCW7zwoQIL3hSrGT8s3mBFFTXTswR8l7sy6LRNRAVuYmNGGpCC+zOuyseSciR92Tp1QWWXvut7bag3Ka+olIeaVnYrlVrPnzMBKUwWE4thdL4c5teI2pvIftzml5l2JL8Uxt2hGj5IJLXREvHZ7q3UxeloI48RAlJntxmePL3a4Q7Uy0U+T051HEaKr6ysSTi/73aJYyCWV5p7G2+nuEiW5/PR+pzCowC+/q5AA04xlrwFR0w2SnUDy2wgRSXR2ivo1Ur8WxQBsBETxPiS+3WTY4/CtlRDV0PkaIuFw2Uxsmcbua7ylG6p+rsUwcBdlicddabA6xSthmqXRDCzmZiLHyJVqOp3I3gjTNNO60LE6wNJazG2qEYqebEjuitqtn1/Gm4fuqq4K05yE4o3SHIUVumt4619Xp/moHD1alrzR3VVrnMJ0lSMJtNdER/IPKrKPW6iNf4sRims5qKnKi1IKBfCUqaohSahfSrUyebXU66X/BYrq3OthN/TwasereleiiXhrFTZauX1fKpQI0ZUP6uGLU3XEiK159s0cKC/VuGaEdf9ODq5TTfDx3qmpns+RGJMfxQ21eM/FTaC8xx0qcnaioXn4sRjytrra4IdP0FjivRqgoBW/eA5N0EvX22aw+bqLbGoqISM20FfXoaYWWoXvGK/m7lmdn1RCPlMJUfqCOT9OUD7QFaiexUBCxEeudsaJ3th3XBEmcrn06hlvIYm3UsPH2AnvVED78ySmVqnzEK9HpLHNCmKyt+A8kdqbg'}}},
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
