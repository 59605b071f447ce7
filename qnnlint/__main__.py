"""`python -m qnnlint`."""

from qnnlint.cli import run

if __name__ == "__main__":
    run()
