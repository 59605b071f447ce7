"""Trained models with real-looking data, run layer by layer on the simulator."""
