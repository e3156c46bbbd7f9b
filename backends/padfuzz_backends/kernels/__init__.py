"""The project's own padding kernels. They share no code with the oracle."""
