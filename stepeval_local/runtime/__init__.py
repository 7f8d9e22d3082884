"""A loaded model that answers cases. It connects the protocol to the engine."""
