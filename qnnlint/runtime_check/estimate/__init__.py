"""`--estimate`: what the HTP compiler expects a run to cost, learnt by compiling the model and not running it."""
