"""Run exported tests as a runtime's maintainer would: through `onnx.backend.test`."""

import unittest
from unittest import mock

import onnx.backend.test
from onnx.backend.test.loader import load_model_tests


def backend_test(backend, folder):
    """With the tests in one folder in place of onnx's own, as docs/suite.md shows."""
    tests = load_model_tests(str(folder.parent), kind=folder.name)

    def load(kind):
        return tests if kind == "simple" else []

    with mock.patch("onnx.backend.test.runner.load_model_tests", load):
        return onnx.backend.test.BackendTest(backend)


def run(backend, folder):
    """The names of the tests that passed, and the tracebacks of the others by name."""
    result = unittest.TestResult()
    tests = list(backend_test(backend, folder).include("_cpu$").test_suite)
    unittest.TestSuite(tests).run(result)
    failed = {_name(test): text for test, text in result.failures + result.errors}
    skipped = {test for test, _ in result.skipped}
    return {_name(test) for test in tests if test not in skipped} - failed.keys(), failed


def _name(test):
    return test.id().rpartition(".")[2].removesuffix("_cpu")
