"""Microsoft's results from Snapdragon devices, as published in the winml-cli wheel (MIT licence)."""
