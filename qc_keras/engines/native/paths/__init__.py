"""Four ways to compute fidelities, of which the engine selects the cheapest, and one for noise."""
