"""Charpentier, Iigaya & O'Doherty (2020): arbitration between imitation and emulation."""
