import numpy as np
import tensorflow as tf

from tfrewrite.engine.reading import trace
from tfrewrite.targets.tflite.target import TFLite
from tfrewrite.verify import blame
from tfrewrite.verify.rewrites import FailsOnTarget


def test_one_wrong_op_among_many_is_found_in_few_conversions():
    class Unwarned(TFLite):
        conversions = 0

        def _foreseen(self, node):
            return None

        def _run_converter(self, *args):
            self.conversions += 1
            return super()._run_converter(*args)

    def function(x):
        for step in range(2, 62):
            x = tf.nn.softplus(x) if step == 40 else x + float(step)
        return x

    target, graph = Unwarned(), trace(function, [tf.TensorSpec([3])])
    found = blame.at_fault(FailsOnTarget("it differs", graph, [np.float32([1, 2, 3])]), target)
    assert [one.node.type for one in found] == ["Softplus"]
    assert target.conversions < 25
