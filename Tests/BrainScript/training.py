"""The SGD block, beyond the recorded cases. What is expected is worked out here by CNTK's rules."""

import math
import re
import unittest

from support import RATE, SAMPLES, ConfigTest, batches, descend, error, gradient, losses, numbers, rates, sgd

EPOCH = batches(SAMPLES, 4)
VALIDATION = "fit=[cvReader={readerType=CNTKTextFormatReader;file=data/line.ctf;input=$Streams$}]"
STREAMS = "Streams={x={dim=1;format=dense};y={dim=1;format=dense}}"


class Rules(ConfigTest):
    def test_adam_keeps_the_bias_correction_of_its_first_step(self):
        w = mean = variance = 0
        expected = []
        for _ in range(3):
            total = 0
            for batch in EPOCH:
                total += error(w, batch)
                mean = 0.5 * mean + 0.5 * gradient(w, batch)
                variance = 0.99 * variance + 0.01 * gradient(w, batch) ** 2
                w -= RATE * math.sqrt(0.01) / 0.5 * mean / (math.sqrt(variance) + 1e-8)
                w -= RATE * 0.01 * len(batch)
            expected.append(total / 10)
        log = self.afresh(sgd("gradUpdateType=Adam;adam_meanMomentum=0.5;adam_varMomentum=0.99;L1RegWeight=0.01"))
        self.assert_close(losses(log), expected)

    def test_the_effective_rate_and_momentum_are_logged(self):
        log = self.afresh("fit=[SGD={maxEpochs=1;minibatchSize=2;learningRatesPerMB=0.03125;momentumPerMB=0.25}]")
        self.assertIn(
            "Starting Epoch 1: learning rate per sample = 0.015625  effective momentum = 0.250000  "
            "momentum as time constant = 1.4 samples  momentum per sample = 0.5  minibatch size = 2\n",
            log,
        )

    def test_minibatches_are_logged_and_plotted(self):
        log = self.afresh("traceLevel=1", sgd("numMBsToShowResult=2;epochSize=16;tensorBoardLogDir=board"))
        first = descend(0, EPOCH[:2], RATE)[1]
        self.assertIn(f" Epoch[ 1 of 3]-Minibatch[   1-   2, 50.00%]: se = {first:.8f} * 8; time = ", log)
        (events,) = (self.folder / "board").iterdir()
        self.assertEqual(events.read_bytes().count(b"summary/se"), 3)

    def test_a_criterion_that_is_not_a_number_ends_the_job(self):
        self.assert_refused(["Prediction=Sqrt (w) .* x"], "The training criterion is not a number")
        self.assertEqual(self.saved(), ["model.0"])

    def test_weights_that_are_not_finite_end_the_job_even_if_the_criterion_is(self):
        job = ["Prediction=Sqrt (w) .* x", sgd("minibatchSize=10")]
        self.assert_refused(job, "training has diverged", "Parameter('w'", "after step 1")
        self.assertEqual(self.saved(), ["model.0"])

    def test_dropout_follows_its_schedule(self):
        still = ["Prediction=Dropout (x) + w", sgd("learningRatesPerSample=0;minLearningRatePerSample=0;maxEpochs=4")]
        plain = error(1, SAMPLES) / 10
        log = self.afresh(*still, sgd("dropoutRate=0:0.5*2:0"), VALIDATION, STREAMS)
        self.assertEqual([math.isclose(loss, plain) for loss in losses(log)], [True, False, False, True])
        self.assertNotEqual(losses(log)[1], losses(log)[2])
        self.assert_close(numbers(r"\[Validate\] se = (\S+)", log), [plain] * 4)

    def test_a_loaded_model_does_not_keep_its_dropout_rate(self):
        still = ["Prediction=Dropout (x) + w", sgd("learningRatesPerSample=0;minLearningRatePerSample=0")]
        self.cntk(*still, sgd("dropoutRate=0.5;maxEpochs=2"), "modelPath=out/model.2")
        self.assert_close(losses(self.cntk(*still)), [error(1, SAMPLES) / 10])

    def test_batch_normalization_follows_its_time_constant(self):
        network = "Prediction=BatchNormalizationLayer {{normalizationTimeConstant = {}}} (x) + w"

        def validated(own, schedule):
            log = self.afresh(
                network.format(own), sgd(f"batchNormalizationTimeConstant={schedule}"), VALIDATION, STREAMS
            )
            return numbers(r"\[Validate\] se = (\S+)", log)

        self.assertEqual(validated(100, 3), validated(3, 0))
        self.assertEqual(validated(100, "0:3"), validated(7, "100:3"))
        self.assertNotEqual(validated(100, "0:3")[1], validated(100, 0)[1])

    def test_batch_normalization_can_be_spared_regularization(self):
        network = "Prediction=BatchNormalizationLayer {} (x) + w .* Constant (0)"
        plain = losses(self.afresh(network))
        self.assertNotEqual(losses(self.afresh(network, sgd("L2RegWeight=1"))), plain)
        self.assertEqual(losses(self.afresh(network, sgd("L2RegWeight=1;disableRegInBatchNormalization"))), plain)


class Epochs(ConfigTest):
    def write_sequences(self, lengths):
        samples = iter(SAMPLES)
        sequences = [[next(samples) for _ in range(length)] for length in lengths]
        self.write("data/line.ctf", "".join(f"{i} |x {x} |y {y}\n" for i, s in enumerate(sequences) for x, y in s))

    def test_a_sequence_that_crosses_the_end_of_an_epoch_joins_its_last_minibatch(self):
        self.write_sequences([3, 1, 3, 3])
        w, first = descend(0, [SAMPLES[:4], SAMPLES[4:7]], RATE)
        w, second = descend(w, [SAMPLES[7:], SAMPLES[:3]], RATE)
        self.assert_close(losses(self.afresh(sgd("epochSize=6;maxEpochs=2"))), [first, second])
        self.write_sequences([4, 1, 2, 3])
        self.assert_close(losses(self.afresh(sgd("epochSize=6;maxEpochs=1"))), [first])

    def test_a_sequence_with_two_labels_for_one_prediction_is_refused(self):
        last = "Prediction=BS.Sequences.Last (w .* x)"
        self.write_sequences([1, 2, 1])
        self.assert_refused([last], "one sample for each sequence", "sequence 1 has 2 steps in one and 1 in the other")
        self.afresh("Prediction=ReconcileDynamicAxis (BS.Sequences.Last (w .* x), y)")
        self.write_sequences([1, 1, 1])
        self.assertEqual(losses(self.afresh(last)), losses(self.afresh()))

    def test_truncation_carries_the_state_and_each_epoch_has_all_steps(self):
        self.write_sequences([7, 3])
        streams = "file=data/line.ctf;input=$Streams$"
        truncated = [
            STREAMS,
            f"reader={{randomize=false;truncationLength=2;deserializers=({{type=CNTKTextFormatDeserializer;{streams}}})}}",
            "Prediction=w .* x + PastValue (1, x, defaultHiddenActivation = 0)",
            "truncated=true",
        ]
        before = [0] + [x for x, _ in SAMPLES[:6]] + [0] + [x for x, _ in SAMPLES[7:9]]
        steps = [(x, y - past) for (x, y), past in zip(SAMPLES, before, strict=True)]
        pieces = [steps[:2] + steps[7:9], steps[2:4] + steps[9:], steps[4:6], steps[6:7]]
        w, first = descend(0, pieces, RATE)
        self.assert_close(losses(self.afresh(*truncated, sgd("maxEpochs=2"))), [first, descend(w, pieces, RATE)[1]])

    def test_each_shuffled_epoch_has_every_sample_once(self):
        log = self.afresh("reader=[randomize=true]", sgd("learningRatesPerSample=0;minLearningRatePerSample=0"))
        self.assert_close(losses(log), [error(0, SAMPLES) / 10] * 3)
        self.assertNotEqual(losses(self.afresh("reader=[randomize=true]")), losses(self.afresh()))


class AutoAdjust(ConfigTest):
    def adjusted(self, settings, adjust):
        return self.afresh(sgd(f"{settings};AutoAdjust=[autoAdjustLR=adjustAfterEpoch;{adjust}]"))

    def test_a_worse_epoch_is_taken_back_and_tried_with_a_smaller_rate(self):
        log = self.adjusted("learningRatesPerSample=0.015625:0.5", "learnRateDecreaseFactor=0.03125")
        w, _ = descend(0, EPOCH, RATE)
        w, _ = descend(w, EPOCH, 0.5)
        self.assertEqual(re.findall(r"Finished Epoch\[ (\d)", log), ["1", "2"] + ["3"] * (len(rates(log)) - 2))
        self.assertEqual(rates(log)[:4], [RATE, 0.5, 0.5, RATE])
        self.assert_close(losses(log)[2:4], [descend(w, EPOCH, 0.5)[1], descend(w, EPOCH, RATE)[1]])
        self.assertIn("rolling back to) previous model with best training-criterion value: out/model.2.", log)

    def test_the_rate_falls_when_the_gain_is_small_and_rises_when_it_is_large(self):
        factors = "learnRateDecreaseFactor=0.5;learnRateIncreaseFactor=2"
        falling = self.adjusted("maxEpochs=4", f"{factors};reduceLearnRateIfImproveLessThan=0.99")
        self.assertEqual(rates(falling), [RATE, RATE, RATE / 2, RATE / 4])
        rising = self.adjusted("maxEpochs=3", f"{factors};increaseLearnRateIfImproveMoreThan=0.1")
        self.assertEqual(rates(rising), [RATE, RATE, RATE * 2])
        seldom = self.adjusted("maxEpochs=6", f"{factors};reduceLearnRateIfImproveLessThan=1;learnRateAdjustInterval=2")
        self.assertEqual(rates(seldom), [RATE] * 4 + [RATE / 2] * 2)

    def test_training_ends_early_with_a_final_model(self):
        stalling = "learnRateDecreaseFactor=0.5;reduceLearnRateIfImproveLessThan=1"
        for settings, adjust in [("minLearningRatePerSample=0.005", ""), ("", "continueReduce=true")]:
            with self.subTest(settings + adjust):
                log = self.adjusted(f"maxEpochs=9;{settings}", f"{stalling};{adjust}")
                self.assertEqual(rates(log), [RATE, RATE, RATE / 2])
                (self.folder / "out/model").unlink()

    def test_a_rate_that_cannot_fall_is_not_tried_for_ever(self):
        for rate, adjust in [("0.01:0.5", "learnRateDecreaseFactor=1"), ("0.01*2:0.5", "learnRateAdjustInterval=2")]:
            adjusted = f"maxEpochs=6;learningRatesPerSample={rate};AutoAdjust=[autoAdjustLR=adjustAfterEpoch;{adjust}]"
            self.assert_refused(["makeMode=false", sgd(adjusted)], "would repeat epoch 3 for ever")

    def test_a_restart_goes_on_reducing(self):
        stalling = "learnRateDecreaseFactor=0.5;reduceLearnRateIfImproveLessThan=1;continueReduce=true"
        adjusted = sgd(f"AutoAdjust=[autoAdjustLR=adjustAfterEpoch;{stalling}]")
        self.cntk(adjusted, sgd("maxEpochs=2"), "modelPath=out/model.2")
        self.assertEqual(rates(self.cntk(adjusted, sgd("maxEpochs=9"))), [RATE / 2])

    def test_a_search_takes_the_largest_rate_that_does_no_harm(self):
        search = "autoAdjustLR=searchBeforeEpoch;numSamples4Search=6;numBestSearchEpoch=0"
        log = self.afresh(sgd(f"learningRatesPerSample=0.015625;maxEpochs=2;AutoAdjust=[{search}]"))
        w, first = descend(0, EPOCH, RATE)
        untrained = descend(w, EPOCH[:2], 0)[1]
        rate = 1 / 16
        while descend(w, EPOCH[:2], rate)[1] > max(untrained, 0.3 * first + 0.7 * untrained):
            rate *= 0.618
        self.assert_close(rates(log), [RATE, rate])
        self.assert_close(losses(log), [first, descend(w, EPOCH, rate)[1]])

    def test_the_first_search_finds_the_best_rate(self):
        self.write_samples([(3, 3)] * 8)
        log = self.afresh("fit=[SGD={maxEpochs=1;minibatchSize=4;momentumPerMB=0;AutoAdjust={autoAdjustLR=before}}]")
        self.assertAlmostEqual(math.log(rates(log)[0]), math.log(1 / 72), delta=-math.log(0.618))

    def test_the_minibatch_grows_as_far_as_the_criterion_allows(self):
        samples = SAMPLES * 100
        self.write_samples(samples)
        rate = 2**-14
        w, _ = descend(0, batches(samples, 64), rate)
        mark = descend(w, batches(samples, 64), rate)[1] * 1.05
        sizes = [64, 128, 192, 256, 384, 512]
        best = max(size for size in sizes if descend(w, batches(samples, size), rate)[1] <= mark)
        self.assertNotIn(best, (sizes[0], sizes[-1]))
        search = "autoAdjustMinibatch=true;minibatchSearchCriterionErrorMargin=5"
        log = self.afresh(sgd(f"minibatchSize=64;learningRatesPerSample={rate};maxEpochs=2;AutoAdjust=[{search}]"))
        self.assertIn(f"Minibatch size adapted to {best}.", log)
        self.assert_close(losses(log)[1:], [descend(w, batches(samples, best), rate)[1]])


unittest.main()
