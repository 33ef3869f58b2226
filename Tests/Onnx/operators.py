"""operators.py UNIT_TESTS: ONNX Runtime computes what we do for the models that the suite OnnxExportTests exports."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
from compare import compare_folder, open_session, operators_of

UNIT_TESTS = sys.argv[1]


def shapes_of(ports):
    return [(port.name, port.shape) for port in ports]


class Operators(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        subprocess.run([UNIT_TESTS, "--run_test=OnnxExportTests", "--", cls.folder], check=True, timeout=240)

    def session(self, name):
        return open_session(self.folder / f"{name}.onnx")

    def test_results(self):
        across_sequences = {name + suffix for name in ("probabilities", "to_sequence") for suffix in ("", "-double")}
        across_sequences.add("windows_that_move_with_the_longest")
        self.assertGreater(compare_folder(self.folder, across_sequences), 290)

    def test_layers_become_the_operators_that_runtimes_are_tuned_for(self):
        for name, wanted, unwanted in [
            ("batch_norm_residual_block", {"Conv", "BatchNormalization"}, {"Transpose"}),
            ("plain_cells", {"LSTM", "GRU"}, {"Scan", "MatMul"}),
            ("gru_stack", {"GRU"}, {"Scan"}),
            ("translation", {"LayerNormalization", "Softmax", "Erf"}, {"ReduceSum", "Scan", "Exp"}),
            ("batched_product", {"MatMul"}, {"ReduceSum"}),
            *((path.stem, {"Gather"}, {"MatMul"}) for path in self.folder.glob("lookup*.onnx")),
        ]:
            operators = set(operators_of(onnx.load(self.folder / f"{name}.onnx").graph))
            self.assertEqual(operators & (wanted | unwanted), wanted, name)

    def test_each_sequence_axis_has_optional_lengths(self):
        session = self.session("translation")
        self.assertCountEqual(
            shapes_of(session.get_inputs()),
            [("target", ["batch", "target_steps", 11]), ("source", ["batch", "source_steps", 8])],
        )
        self.assertCountEqual(
            [(port.name, port.type) for port in session.get_overridable_initializers()],
            [("target_lengths", "tensor(int64)"), ("source_lengths", "tensor(int64)")],
        )
        self.assertEqual(shapes_of(session.get_outputs()), [("next", ["batch", "target_steps", 11])])

    def test_a_sequence_that_outruns_its_learned_positions_is_an_error(self):
        session = self.session("translation")
        feed = {"target": np.zeros([1, 8, 11], np.float32), "source": np.zeros([1, 2, 8], np.float32)}
        session.run(None, {**feed, "target_lengths": np.array([7])})
        with self.assertRaisesRegex(Exception, "a sequence may have at most 7 steps"):
            session.run(None, feed)

    def test_names_are_kept_and_made_distinct(self):
        session = self.session("awkward_names")
        self.assertEqual([port.name for port in session.get_inputs()], ["lengths", "lengths_2"])
        self.assertEqual([port.name for port in session.get_overridable_initializers()], ["lengths_3"])
        self.assertRegex(
            ",".join(port.name for port in session.get_outputs()),
            r"^y,lengths_4,y_3,y_2,Exp\d+_Output_0,Parameter\d+,grün / 1$",
        )

    def test_only_lengths_that_depend_on_the_data_are_outputs(self):
        names = [port.name for port in self.session("selections").get_outputs()]
        self.assertEqual(names[6:], ["gathered_lengths"])


unittest.main(argv=sys.argv[:1])
