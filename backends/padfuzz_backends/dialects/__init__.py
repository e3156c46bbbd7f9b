"""A chain of operators as a library's model or source. Adapters load the library and run that.

Each dialect has one table with a writer for each operator that its library has, and its contract
lists the operators of that table. `malformed.py` has every library's malformed calls.
"""
