"""A loaded model that answers cases: where the protocol meets the engine."""
