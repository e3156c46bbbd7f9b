"""TensorFlow on the CPU: eager, as a tf.function and under XLA, with oneDNN and without."""

from __future__ import annotations

from dataclasses import replace

from ..adapter import About, Adapter, Job, Script
from ..contract import OPTIONS
from ..dialects import malformed, tensorflow_
from ..dialects.channels_last import known_sizes
from ..source import imported

_GRADIENT = """\
with tf.GradientTape() as tape:
    tape.watch(t); result = f(t)
y = result.numpy()
upstream = {upstream}
grad = tape.gradient(result, t, tf.constant(upstream)).numpy()"""
_WEIGHT_GRADIENT = """\
with tf.GradientTape() as tape:
    result = f(t)
y = result.numpy()
upstream = {upstream}
[{gradients}] = map(np.array, tape.gradient(result, [{parameters}], tf.constant(upstream)))
grad_w = np.moveaxis({by_filter}, -1, 0)  # its last axis comes first in the check"""


class TensorFlow(Adapter):
    contract = malformed.offered(
        replace(
            tensorflow_.CONTRACT,
            options={name: OPTIONS[name] for name in ("execution", "onednn")},
            dear=("execution",),
            observes=("values", "gradient", "shape", "weight-gradient"),
        ),
        *malformed.TENSORFLOW_LACKS,
        raw=True,
    )

    def open(self) -> About:
        onednn = self.loading.get("onednn") != "off"
        self.imports = tensorflow_.imports(onednn)
        tf = imported(self.imports)["tf"]
        if onednn and not tensorflow_.has_onednn():
            refusals = tensorflow_.undilated(execution=tensorflow_.NO_XLA)
            self.contract = replace(
                self.contract,
                options={"execution": OPTIONS["execution"]},
                may_refuse=(*self.contract.may_refuse, *refusals),
            )
        self.declines = (tf.errors.UnimplementedError,)
        return About(tf.__version__, "cpu", "TensorFlow")

    def script(self, job: Job) -> Script:
        if job.ops[0]["op"] == "malformed":
            call = malformed.in_tensorflow(job.ops[0], job.options["entry"] == "raw")
            return Script(self.imports, f"y = {call}.numpy()", load="t = tf.constant(x)")
        program = tensorflow_.TensorflowProgram(job)
        execution = job.options["execution"]
        if job.observe == "shape":
            t = f"tf.compat.v1.placeholder(tf.{job.dtype}, {list(program.shape)})"
            graph = f"with tf.Graph().as_default():\n    t = {t}\n    result = {program.body}"
            call = f"{graph}\n{known_sizes('result.shape')}"
            return Script(self.imports, call, channels_last=program.channels_last)
        eager = execution == "eager"
        f = f"lambda t: {program.body}" if eager else program.traced(execution == "xla")
        if job.observe == "gradient":
            call = f"f = {f}\n{_GRADIENT.format(upstream=program.upstream)}"
        elif job.parameters:
            call = _weight_gradient(job, program, f)
        elif eager:
            call = f"y = {program.body}.numpy()"
        else:
            call = f"f = {f}\ny = f(t).numpy()"
        load = "t = tf.constant(x)"
        return Script(self.imports, call, load=load, channels_last=program.channels_last)


def _weight_gradient(job: Job, program: tensorflow_.TensorflowProgram, f: str) -> str:
    (conv,) = [step for step in program.steps if step["op"] in tensorflow_.CONVS]
    by_filter = "grad_w"
    if tensorflow_.is_depthwise(conv):
        by_filter += ".reshape(*grad_w.shape[:2], 1, -1)"
    variables = [f"{name} = tf.Variable({value})" for name, value in program.parameters.items()]
    backward = _WEIGHT_GRADIENT.format(
        upstream=program.upstream,
        gradients=", ".join(job.outputs[1:]),
        parameters=", ".join(job.parameters),
        by_filter=by_filter,
    )
    return "\n".join([*variables, f"f = {f}", backward])
