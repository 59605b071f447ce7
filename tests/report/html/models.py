from tests.helpers import parse, save


def layered(layers, ops_per_layer, island_every=1):
    """Layers of accepted ops, each of which reads one mask. Some end in a Hardmax, which is refused."""
    lines, last = ["[mask] m = Sigmoid(x)"], "m"
    for layer in range(layers):
        for step in range(ops_per_layer):
            refused = step == ops_per_layer - 1 and layer % island_every == 0
            op, operands = ("Hardmax", last) if refused else ("Tanh", last) if step else ("Add", f"{last}, m")
            last = f"t{layer}_{step}"
            lines.append(f'["/layer.{layer}/block/{op}_{step}"] {last} = {op}({operands})')
    return save(parse(f"model (float[1,256] x) => (float[1,256] y) {{ {' '.join(lines)} y = Sigmoid({last}) }}"))


# An error, a warning and a note, in the reverse order of their nodes.
TROUBLED = """
model (float[1,8] x) => (float[1,8] y) <float scale = {1e33}, uint8 zero = {0}> {
    [first] a = Tanh(x)
    [island] b = Hardmax(a)
    [second] c = Tanh(b)
    [quantise] q = QuantizeLinear(c, scale, zero)
    [dequantise] d = DequantizeLinear(q, scale, zero)
    [last] y = Tanh(d)
}"""
