"""Forms that run on HTP but waste its time, and how much of a model's time that is."""
