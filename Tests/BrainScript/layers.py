"""Each layer computes what the node functions do that CNTK makes it of, and so draws the same seeds for its weights."""

import random
import unittest

from support import ConfigTest

CONFIG = """\
command = show
deviceId = -1
precision = double
show = {
    action = "write" ; outputPath = "out" ; format = { precisionFormat = ".12" }
    BrainScriptNetworkBuilder = {
        image = Input {(4:4:2)}
        Random (dims, filterRank = 0, outputRank = 1, scale = 1) = ParameterTensor {
            dims, init = 'glorotUniform', initValueScale = scale, initFilterRank = filterRank,
            initOutputRank = outputRank}
        # It has a random weight, so that the order of the seeds shows.
        x = image .* ParameterTensor {(4:4:2), init = 'uniform1'}
        v = NewReshape (x, 0)
        outputNodes = (result)
        result = NewReshape (NETWORK, 0)
    }
    reader = {
        readerType = "CNTKTextFormatReader" ; file = "images.ctf" ; input = { image = { dim = 32 ; format = "dense" } }
    }
}
"""


def recurrence(options, hook="PreviousHC"):
    return f"{{ step = BS.RNNs.LSTMBlock {{3{options}}} ; state = step (v, BS.RNNs.{hook} (state)) }}.state.h"


class Layers(ConfigTest):
    def values(self, network):
        self.write("layer.cntk", CONFIG.replace("NETWORK", network))
        self.cntk(config="layer.cntk")
        return [float(number) for number in self.read("out.result").split()]

    def test_layers(self):
        draw = random.Random(1)
        self.write(
            "images.ctf", "".join(f"0 |image {' '.join(str(draw.random()) for _ in range(32))}\n" for _ in "abc")
        )
        options = ", cellShape = 5, usePeepholes = true, enableSelfStabilization = true"
        for layer, nodes in (
            (
                "Sequential (DenseLayer {3, activation = Tanh, initBias = 1} : LinearLayer {2, bias = false}) (x)",
                "Random ((2:3)) * Tanh (Random ((3:4:4:2)) * x + 1)",
            ),
            ("EmbeddingLayer {3} (v)", "Random ((3:32)) * v"),
            ("EmbeddingLayer {3, transpose = true} (v)", "TransposeTimes (Random ((32:3)), v)"),
            (
                "ConvolutionalLayer {3, (3:3), stride = 2, pad = true, activation = ReLU} (x)",
                "ReLU (Convolution (Random ((3:3:2:3), filterRank = 2, outputRank = -1), x, (3:3), stride = 2))",
            ),
            (
                "1000 .* ConvolutionTransposeLayer {3, (2:2), 2, stride = (2:2)} (x)",
                "ConvolutionTranspose (Random ((2:2:3:2)), x, (2:2:3), stride = (2:2), autoPadding = false)",
            ),
            (
                "MaxUnpoolingLayer {(2:2), stride = 2} (MaxPoolingLayer {(2:2), stride = 2} (x), x)",
                "MaxUnpooling (MaxPooling (x, 2, 2, 2, 2), x, (2:2), stride = 2, autoPadding = false)",
            ),
            ("AveragePoolingLayer {(3:3), pad = true} (x)", "Pooling (x, 'average', (3:3))"),
            (
                "AveragePoolingLayer {(10:10)} (BilinearUpsamplingLayer {2, 4, 2} (x))",
                "0.64 .* AveragePoolingLayer {(4:4)} (x)",
            ),
            (
                "LayerNormalizationLayer {initScale = 2} (x)",
                "{ d = x - ReduceMean (x) ; y = 2 .* d / Sqrt (ReduceMean (d .* d)) }.y",
            ),
            ("StabilizerLayer {} (x)", "BS.Parameters.Stabilize (x)"),
            ("DelayLayer {T = -2} (v)", "FutureValue (32, v, timeStep = 2, defaultHiddenActivation = 0)"),
            (f"RecurrentLSTMLayer {{3{options}}} (v)", recurrence(options)),
            ("RecurrentLSTMLayer {3, goBackwards = true} (v)", recurrence("", "NextHC")),
            ("RecurrentLSTMLayerStack {(2:3)} (v)", "RecurrentLSTMLayer {3} (RecurrentLSTMLayer {2} (v))"),
            (
                "RecurrentLSTMLayerStack {(3:3), allowOptimizedEngine = true} (v)",
                "OptimizedRNNStack (Random ((0:0), outputRank = -1), v, 3, numLayers = 2)",
            ),
        ):
            with self.subTest(layer):
                expected = self.values(nodes)
                self.assertTrue(any(expected))
                self.assert_close(self.values(layer), expected)


unittest.main()
