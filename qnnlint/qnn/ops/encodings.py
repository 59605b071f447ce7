"""Quantisation parameters that a model states, and that HTP does not use."""

from qnnlint.ops.quantisation import Encoding

# At 16 bits HTP gives these ops an encoding of their own, whatever the Q after them says.
FIXED_ENCODINGS = {
    ("Sigmoid", "uint16"): Encoding("uint16", 2**-16, 0),
    ("Sigmoid", "int16"): Encoding("int16", 2**-15, 0),
    ("HardSigmoid", "uint16"): Encoding("uint16", 2**-16, 0),
    ("Tanh", "uint16"): Encoding("uint16", 2**-15, 32768),
    ("Tanh", "int16"): Encoding("int16", 2**-15, 0),
}
