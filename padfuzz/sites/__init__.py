"""Find where a model or a program pads, and make a test for each such site.

A `ModelSource` (source.py) lists a model's sites at given input sizes, and survey.py chooses those
sizes. For an ONNX model the source is onnx_source.py, and a site goes through these steps:

1. onnx_walks.py learns each tensor's shape, and onnx_nodes.py says which nodes pad.
2. onnx_chains.py adds the neighbours that a runtime may fuse with the site, such as the Conv
   after a Pad.
3. onnx_fit.py scales the chain's input down until the oracle is quick.
4. onnx_cut.py copies the chain into a `Probe` (probe.py), with padfuzz's data and weights.
   semantics.py says what each node should give.
5. onnx_cases.py writes the same site as ordinary cases, for backends that take no model.

torch_program.py is the source for an exported torch program, and recorder.py saves the calls of a
running one. Both give only cases, through torch_calls.py. The recorder is told of each call by
torch_watch.py, and call_writer.py turns it into files. For that, torch_arguments.py reads the
arguments, torch_stack.py finds the caller, and torch_pads.py finds the pad before a window.
"""
