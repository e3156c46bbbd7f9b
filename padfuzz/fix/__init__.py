"""`check MODEL --fix OUT.onnx`: write a model's failing sites in another way.

Take a MaxPool with SAME_UPPER, a stride of 2 and a dilation, on an image of open size. ONNX Runtime
gives it the wrong shape.

1. search.py runs the sites as `gate` does, and sees this one fail.
2. targets.py reads the node as an operator, and finds that its input's height and width are open.
3. replacements.py applies the rules of model/rewrites.py at small sizes, with every remainder by
   the stride, and keeps the chains that the oracle finds equal to the node at all of them.
   Explicit pads differ between odd and even sizes, so no attribute can hold them. A Pad before the
   pool can, since it may look its amounts up by the remainder.
4. writer.py writes that chain as ONNX nodes, and surgery.py puts them in the site's probes.
   search.py runs those on every backend, against what the oracle says of the *original* nodes. If
   one fails, the next replacement is tried.
5. job.py has surgery.py make the same change in the model, saves it, and hands it to `gate`.
"""
