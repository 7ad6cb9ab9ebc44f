"""The fitted `Model`: an expansion, an intercept and a readout."""
