"""The files of each epoch, and going on from them."""

import os
import shutil
import signal
import subprocess
import time
import unittest

from support import CASES, CNTK, LONG_EPOCHS, SAMPLES, ConfigTest, losses, sgd

MOMENTUM = sgd("momentumPerMB=0.5")


class Restarts(ConfigTest):
    def test_the_files(self):
        self.cntk()
        self.assertEqual(self.saved(), ["model", "model.0", "model.1", "model.2", "model.ckp"])
        self.afresh(sgd("keepCheckPointFiles=true"))
        self.assertEqual([name for name in self.saved() if "ckp" in name], ["model.1.ckp", "model.2.ckp", "model.ckp"])

    def test_a_job_that_is_killed_again_and_again_trains_the_same_model(self):
        self.write_samples(SAMPLES * 7)
        job = [
            "Prediction=w .* Dropout (x)",
            "reader=[randomize=true]",
            sgd("maxEpochs=90;epochSize=50;dropoutRate=0.25;momentumPerMB=0.5:0.75;gradUpdateType=FSAdaGrad"),
        ]
        straight = self.cntk(*job, "modelPath=straight/model")
        command = [CNTK, "configFile=line.cntk", *job]
        for delay in (0, 0.0005, 0.001, 0.002, 0.004):
            # The small pipe keeps the job from getting more than 14 epochs ahead.
            with subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, bufsize=0, pipesize=4096) as victim:
                epochs = (line for line in victim.stderr if line.startswith(b"Finished Epoch"))
                next(epochs)
                next(epochs)
                time.sleep(delay)
                victim.kill()
        resumed = self.cntk(*job)
        self.assertIn("Starting from checkpoint", resumed)
        self.assertEqual(losses(resumed), losses(straight)[-len(losses(resumed)) :])
        self.assertIn("totalSamplesSeen = 4500;", resumed)

    def test_file_times_do_not_matter(self):
        self.cntk(MOMENTUM)
        for age, name in enumerate(("model.0", "model.1", "model.2", "model")):
            os.utime(self.folder / "out" / name, (1000, 1000 - 100 * age))
        self.assertIn("No further training is necessary", self.cntk(MOMENTUM))

    def test_models_of_an_earlier_run_are_passed_over(self):
        straight = losses(self.cntk(MOMENTUM, "modelPath=straight/model"))
        self.cntk()
        (self.folder / "out/model.2.saving/in the way").mkdir(parents=True)
        self.assert_refused([MOMENTUM, "makeMode=false"], "model.2.saving")
        shutil.rmtree(self.folder / "out/model.2.saving")
        self.assertEqual(losses(self.cntk(MOMENTUM)), straight[1:])
        self.assertEqual(self.saved(), ["model", "model.0", "model.1", "model.2", "model.ckp"])

    def test_a_signal_saves_the_middle_of_an_epoch(self):
        self.write_samples(SAMPLES * 7)
        job = [*LONG_EPOCHS, sgd("gradUpdateType=FSAdaGrad")]
        straight = self.cntk(*job, "modelPath=straight/model")
        for sent in (signal.SIGTERM, signal.SIGUSR1):
            log = self.preempt([CNTK, "configFile=line.cntk", *job], sent)
            self.assertIn("out/model.interrupted after minibatch", log)
        resumed = self.cntk(*job)
        self.assertIn("resuming within epoch 1", resumed)
        self.assertEqual(losses(resumed), losses(straight))
        self.assertEqual(*((self.folder / name / "model.ckp").read_bytes() for name in ("out", "straight")))
        self.assertEqual(self.saved(), ["model", "model.0", "model.1", "model.ckp"])

    def test_the_files_of_an_epoch_must_be_of_one_save(self):
        self.cntk(MOMENTUM, sgd("keepCheckPointFiles=true"))
        (self.folder / "out/model").unlink()
        shutil.copy(self.folder / "out/model.1.ckp", self.folder / "out/model.2.ckp")
        self.assert_refused([MOMENTUM], "are of different saves")

    def stop_after_two_epochs(self):
        self.cntk(MOMENTUM, sgd("maxEpochs=2"), "modelPath=out/model.2")

    def test_without_our_checkpoint_only_the_momentum_is_lost(self):
        self.stop_after_two_epochs()
        self.write("out/model.2.ckp", "BVersion\0".encode("utf-16-le"))
        log = self.cntk(MOMENTUM)
        self.assertIn("'out/model.2.ckp' is missing or in CNTK's format", log)
        self.assertIn("Finished Epoch[ 3 of 3]", log)
        self.assertEqual(len(losses(log)), 1)

    def test_a_damaged_checkpoint_is_an_error(self):
        self.stop_after_two_epochs()
        self.write("out/model.2.ckp", (self.folder / "out/model.2.ckp").read_bytes()[:-9])
        self.assert_refused([MOMENTUM], "the checkpoint 'out/model.2.ckp' cannot be restored")

    def test_the_saved_sample_of_version_1(self):
        straight = losses(self.cntk(MOMENTUM, "modelPath=straight/model"))
        shutil.copytree(CASES.parent / "Samples/checkpoint-1", self.folder / "out")
        self.assertEqual(losses(self.cntk(MOMENTUM)), straight[2:])

    def test_the_saved_sample_that_names_its_data(self):
        straight = losses(self.cntk(MOMENTUM, "modelPath=straight/model"))
        shutil.copytree(CASES.parent / "Samples/reader-state-1", self.folder / "out")
        self.write_samples([(1, 2), (2, 3)], "data/other.ctf")
        self.assert_refused([MOMENTUM, "reader=[file=data/other.ctf]"], "saved in other data")
        self.assertEqual(losses(self.cntk(MOMENTUM)), straight[2:])

    def test_the_saved_sample_of_an_interrupted_epoch(self):
        # The sample files were written by this job, when SIGTERM stopped it after its first minibatch.
        straight = losses(self.cntk(*LONG_EPOCHS, "modelPath=straight/model"))
        shutil.copytree(CASES.parent / "Samples/interrupted-1", self.folder / "out")
        resumed = self.cntk(*LONG_EPOCHS)
        self.assertIn("resuming within epoch 1", resumed)
        self.assertEqual(losses(resumed), straight)

    def test_the_saved_sample_that_names_the_latest_model(self):
        # The sample names model 1, so the two models after it count as those of an earlier run.
        straight = losses(self.cntk(MOMENTUM, sgd("keepCheckPointFiles=true")))
        shutil.copy(CASES.parent / "Samples/latest-1/model.latest", self.folder / "out")
        self.assertEqual(losses(self.cntk(MOMENTUM)), straight[1:])
        self.assertNotIn("model.latest", self.saved())


unittest.main()
