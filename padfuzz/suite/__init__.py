"""The conformance suite: a fixed list of cases, to which later releases only append."""

from padfuzz.suite.cases import Group, SuiteCase, load

__all__ = ["Group", "SuiteCase", "load"]
