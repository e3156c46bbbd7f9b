"""Stand-in compilers that run several cases in one call, with faults planted in that call."""

import os
import runpy
from dataclasses import replace

Sound = runpy.run_path(os.path.join(os.path.dirname(__file__), "routes.py"))["Sound"]
BAD = ((1, 2),)


class Joint(Sound):
    file = __file__
    contract = replace(Sound.contract, pace="medium", together=True)

    def together(self, jobs, inputs):
        return {
            at: {"y": self.run(x, job.ops, {})} for at, (job, x) in enumerate(zip(jobs, inputs))
        }


class Crashes(Joint):
    def run(self, x, ops, *rest):
        return os.abort() if ops[0]["pads"] == BAD else super().run(x, ops, *rest)


class CrashesOnlyTogether(Joint):
    def together(self, jobs, inputs):
        os.abort()


class RaisesOnlyTogether(Joint):
    def together(self, jobs, inputs):
        raise MemoryError


class WrongOnlyTogether(Joint):
    def together(self, jobs, inputs):
        outputs = super().together(jobs, inputs)
        outputs[1]["y"][0] = 5
        return outputs


class ModifiesItsInput(Joint):
    def run(self, x, ops, *rest):
        y = super().run(x, ops, *rest)
        x[0] += ops[0]["pads"] == BAD
        return y


class Overruns(Joint):
    damaged = False

    def run(self, x, ops, *rest):
        if self.damaged or ops[0]["pads"] == ((3, 3),):
            os.abort()
        type(self).damaged = ops[0]["pads"] == BAD
        return x if ops[0]["pads"] == BAD else super().run(x, ops, *rest)
