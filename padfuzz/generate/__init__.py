"""Where cases come from, and what steers them.

A search reads one `Stream` (stream.py) for each backend. These make each of its cases:

- scope.py narrows the backend's contract to what the user asked for.
- patterns.py lists the *patterns* in that scope. A pattern is a chain of operators' names, such as
  ("pad", "conv"), and has a fixed share of the search. Its *traits* are the respects in which its
  cases differ, such as the dtype or the sort of stride. Each trait has a list of values, with the
  plain one first.
- swarm.py chooses a value for each trait. It varies a few and leaves the others plain.
- patterns.py turns that choice into numbers: shapes.py draws the input's shape, and each operator's
  own `draw` method draws its fields.
- crops.py adds a second way to draw the windows that a contract allows to crop.
- bulk.py supplies all the random choices, from the seed.

For example, the stream for the ONNX dialect's contract with the seed "0" soon gives this case:

    {"shape": [2, 4, 31], "dtype": "int8", "data": "negative", "layout": "strided",
     "ops": [{"op": "max-pool", "kernel": [2], "pads": [[1, 1]]}]}

1. The stream picks the pattern ("max-pool",) by its share.
2. The swarm chooses, among others, the dtype int8, negative data, the strided layout, one spatial
   axis, a batch of "several" and "wide" sizes. Strides and dilations stay plain.
3. `shapes.image` draws (2, 4, 31) from those traits, and `MaxPool.draw` the kernel and the pads.
4. The stream checks that the case is inside the scope, small enough and new, and yields it.
5. The search runs it and calls `Stream.note`. A trait's value that has only ever been refused is
   drawn less from then on; wrong results do not steer. reach.py counts the pairs of values that
   were compared, for the report.

Between drawn cases the stream adds mutations of known failures and of real models' calls
(mutations.py) and, on request, huge pads (huge.py).

Three modules serve other callers too. near.py gives the neighbours of a case, which triage runs to
learn where a bug occurs. everyday.py grows a shrunk case into one like a model's. learning.py works
out what a backend supports from the cases that it declines.

Any change to the order of random choices changes which cases a seed gives.
"""
