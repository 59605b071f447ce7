"""Scripts that run where the device is. They travel as text, so they import nothing from qnnlint."""
