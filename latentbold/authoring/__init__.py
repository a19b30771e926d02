"""Drafts for people: starting plans, translated Stats Models, preregistrations and replications."""
