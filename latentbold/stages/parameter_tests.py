"""Test the fits' parameters in models of the population."""

from latentbold.dataset import Dataset, TrialsTable
from latentbold.dataset.participants import columns_of
from latentbold.stages.analysis import Analysis
from latentbold.stages.fits import event_sources, fit_inputs
from latentbold.stages.locks import parameter_statuses
from latentbold.store.behavior_checks import ParameterTests, parameter_tests
from latentbold.store.fits import Fits


def run(analysis: Analysis[Dataset | TrialsTable], fits: Fits) -> ParameterTests:
    """Bring parameter_tests.tsv up to date."""
    inputs, tests = fit_inputs(analysis, event_sources(analysis)), {}
    for name, test in analysis.plan.parameter_test.items():
        people = columns_of(analysis.source.described, [*test.columns, *test.where])
        tests[name] = test, inputs[test.fit], fits.fits[test.fit].coding, people
    statuses = parameter_statuses(analysis)
    return analysis.store.make(ParameterTests.key(), parameter_tests, tests, statuses)
