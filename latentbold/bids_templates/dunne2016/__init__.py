"""Dunne, D'Souza & O'Doherty (2016): experiential and observational reward learning."""
