"""The scripts that draw the conformance suite. docs/suite.md says how to run them."""
