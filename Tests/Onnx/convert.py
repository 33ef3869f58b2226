"""convert.py LOCKSTEP RECORD CNTK: `lockstep convert` on the files that CNTK and Lockstep have saved."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from compare import compare, open_session

LOCKSTEP, RECORD, CNTK = sys.argv[1:]
TESTS = Path(__file__).parents[1]
SAVED_BY_CNTK = TESTS / "Conformance/files/data"
CONFIG = """
command = train
modelPath = trained
train = {
    action = train
    BrainScriptNetworkBuilder = {
        x = Input {2}
        y = Input {3, tag = "label"}
        hidden = RecurrentLSTMLayer {4} (x)
        z = LinearLayer {3} (hidden)
        ce = CrossEntropyWithSoftmax (y, z, tag = "criterion")
        errs = ClassificationError (y, z, tag = "evaluation")
        featureNodes = (x)
        %s
    }
    SGD = { epochSize = 0; minibatchSize = 2; maxEpochs = 1; learningRatesPerSample = 0.1 }
    reader = {
        readerType = CNTKTextFormatReader; file = train.ctf
        input = { x = { dim = 2; format = dense }; y = { dim = 3; format = dense } }
    }
}
"""


class Convert(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="modèles ")))

    def execute(self, *command, status=0):
        result = subprocess.run(
            command,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=60,
            check=False,
        )
        self.assertEqual(result.returncode, status, result.stdout)
        return result.stdout

    def convert(self, model, *options, status=0):
        return self.execute(LOCKSTEP, "convert", model, "out.onnx", *options, status=status)

    def ports(self):
        session = open_session(self.folder / "out.onnx")
        return [[port.name for port in ports] for ports in (session.get_inputs(), session.get_outputs())]

    def assert_agrees(self, model, outputs=None):
        self.execute(RECORD, model)
        compare(self.folder / "out.onnx", self.folder / f"{model}.runs", outputs)

    def train(self, more=""):
        (self.folder / "train.ctf").write_text("0 |x 1 2 |y 0 1 0\n0 |x 0 1 |y 1 0 0\n1 |x 2 0 |y 0 0 1\n")
        (self.folder / "train.cntk").write_text(CONFIG % more)
        self.execute(CNTK, "configFile=train.cntk")

    def test_models_that_cntk_saved(self):
        names = sorted({path.name for path in SAVED_BY_CNTK.glob("*.model")} - {"user.model"})
        self.assertGreater(len(names), 10)
        for name in names:
            with self.subTest(name):
                shutil.copy(SAVED_BY_CNTK / name, self.folder)
                self.convert(name, "--all-outputs")
                self.assert_agrees(name)

    def test_a_config_names_its_outputs(self):
        self.train("p = Softmax (z); outputNodes = (p)")
        self.assertIn("Left out", self.convert("trained"))
        self.assertEqual(self.ports(), [["x"], ["p"]])
        self.assert_agrees("trained", ["p"])

    def test_otherwise_the_scores_of_its_criterion_are_the_output(self):
        self.train()
        self.assertRegex(self.convert("trained"), r"x +\[batch, steps, 2\]\n\nOutputs\n +z +\[batch, steps, 3\]")
        self.assertEqual(self.ports(), [["x"], ["z"]])
        self.convert("trained", "--output", "z", "--output", "hidden")
        self.assertEqual(self.ports(), [["x"], ["z", "hidden"]])

    def test_a_checkpoint_gives_its_model_alone(self):
        self.convert(TESTS / "Distributed/Samples/sealed-1")
        self.assertEqual(self.ports(), [["x"], ["Times11_Output_0"]])

    def test_a_saved_model_keeps_all_its_outputs_and_a_loss_is_pointed_out(self):
        shutil.copy(Path(__file__).with_name("autoencoder.model"), self.folder)
        printed = self.convert("autoencoder.model")
        self.assertEqual(self.ports(), [["x"], ["score", "rebuilt", "x_2"]])
        self.assertIn("The outputs include a loss", printed)
        self.assertIn("after their first use: x\n", printed)
        (self.folder / "autoencoder.model.ckp").touch()
        self.assertIn("train or test: score, x\n", self.convert("autoencoder.model"))

    def test_a_model_is_not_read_as_data(self):
        printed = self.execute(LOCKSTEP, "convert", SAVED_BY_CNTK / "dense.model", "out.bin", status=2)
        self.assertIn("is a model: to export it, give an OUTPUT that ends in .onnx", printed)

    def test_an_export_is_imported_with_the_same_results_or_refused(self):
        for name in ("image", "open", "word"):
            with self.subTest(name):
                shutil.copy(SAVED_BY_CNTK / f"{name}.model", self.folder)
                self.execute(RECORD, f"{name}.model")
                self.convert(f"{name}.model.onnx")
                compare(self.folder / "out.onnx", self.folder / f"{name}.model.runs")
        self.execute(LOCKSTEP, "convert", SAVED_BY_CNTK / "recurrent.model", "loop.onnx")
        self.assertRegex(self.convert("loop.onnx", status=1), "the 'Scan' node .* is not supported")

    def test_external_weights_move_with_the_model(self):
        shutil.copy(SAVED_BY_CNTK / "dense.model", self.folder)
        (self.folder / "first").mkdir()
        self.execute(LOCKSTEP, "convert", "dense.model", "first/out.onnx", "--all-outputs", "--external-weights")
        for name in ("out.onnx", "out.onnx.data"):
            (self.folder / "first" / name).rename(self.folder / name)
        self.assert_agrees("dense.model")

    def test_an_error_says_what_is_wrong_and_leaves_the_old_file(self):
        (self.folder / "out.onnx").write_text("old")
        dense = SAVED_BY_CNTK / "dense.model"
        for arguments, status, message in [
            ([SAVED_BY_CNTK / "user.model"], 1, "cannot export Scaled 'scaled' to ONNX: it is a user-defined function"),
            (["absent.model"], 1, "cannot load 'absent.model'"),
            (["out.onnx"], 2, "would replace the model that it is made from"),
            ([dense, "--output", "absent"], 2, "has no node 'absent'"),
            ([dense, "--chunk-bytes", "9"], 2, "--chunk-bytes is only for a CTF file"),
        ]:
            self.assertIn(message, self.convert(*arguments, status=status))
        self.assertEqual([path.read_text() for path in self.folder.iterdir()], ["old"])


unittest.main(argv=sys.argv[:1])
