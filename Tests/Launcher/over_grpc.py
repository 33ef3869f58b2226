"""`lockstep run comm=grpc`, with a coordinator and sites on loopback. Each site has a folder of its own."""

import contextlib
import itertools
import re
import shutil
import signal
import socket
import ssl
import struct
import subprocess
import threading
from pathlib import Path

from support import LOCKSTEP, TRAINEE, LauncherTest, Result

SITE_TRAINEE = str(Path(TRAINEE).with_name("SiteTrainee"))
RUN = (LOCKSTEP, "run", "mode=real", "comm=grpc")
AWAIT_GO = ("sh", "-c", "touch started; until [ -e ../go ]; do sleep 0.05; done")


class Relay:
    """A line to the coordinator. It breaks each connection after `limit` bytes, and can act as an HTTP proxy."""

    def __init__(self, target, limit=None, is_proxy=False):
        self.target, self.limit, self.is_proxy = target, limit, is_proxy
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sockets, self.muted, self.requests = [], set(), []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                self.sockets.append(near)
                if self.is_proxy:
                    self.requests.append(near.recv(4096).decode().splitlines()[0])
                    near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                far = socket.create_connection(("127.0.0.1", self.target))
                self.sockets.append(far)
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink):
        carried = 0
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and (carried := carried + len(data)) < (self.limit or 1e18):
                if source not in self.muted:
                    sink.sendall(data)
        if source not in self.muted:
            self.shut(source, sink)

    @staticmethod
    def shut(*sockets):
        for end in sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.shut(self.listener, *self.sockets)
        for end in (self.listener, *self.sockets):
            end.close()


class SitesTest(LauncherTest):
    patience = 120

    def setUp(self):
        super().setUp()
        self.environment = {name: text for name, text in self.environment.items() if "_proxy" not in name.lower()}
        self.logs = {}
        self.addCleanup(self.end_launchers)

    def end_launchers(self):
        for process in self.logs:
            process.kill()
            process.wait()
        self.wait_until(lambda: not self.processes())

    def explanation(self):
        return "".join(f"--- {log.name}\n{log.read_text()}" for log in self.logs.values())

    def launch(self, folder, *words, **settings):
        (self.folder / folder).mkdir(exist_ok=True)
        log = self.folder / f"{folder}-{len(self.logs)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [*RUN, *words],
                cwd=self.folder / folder,
                env=self.environment | settings,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        self.logs[process] = log
        return process

    def await_text(self, process, text):
        self.wait_until(lambda: text in self.logs[process].read_text())

    def coordinate(self, keys):
        self.coordinator = self.launch("hub", "listen=127.0.0.1:0", *keys.split())
        self.await_text(self.coordinator, "-- PROGRAM")
        self.port = int(re.search(r"listening on \S+:(\d+)", self.logs[self.coordinator].read_text())[1])

    def invitation(self, number):
        return self.folder / f"hub/invitations/site-{number}.invite"

    def join(self, number, *program, keys="", port=None, **settings):
        words = f"join=127.0.0.1:{port or self.port} invite={self.invitation(number)} {keys}".split()
        return self.launch(f"site-{number}", *words, "--", *program, **settings)

    def relay(self, **options):
        return self.enterContext(contextlib.closing(Relay(self.port, **options)))

    def result(self, process):
        self.wait_until(lambda: process.poll() is not None)
        return Result(process.args, process.returncode, self.logs[process].read_text(), "")

    def assert_all_end(self, sites, status, *fragments):
        for process in (*sites, self.coordinator):
            self.assert_ends(self.result(process), status, *fragments)

    def job(self, counts, *program, keys="", status=0, config=None):
        """Runs a job whose sites have these numbers of workers, and returns all that they have printed."""
        self.coordinate(f"workers={sum(counts)} {keys}")
        own = f"config={config}" if config else ""
        sites = [self.join(n, *program, keys=f"workers={count} {own}") for n, count in enumerate(counts, start=1)]
        self.assert_all_end(sites, status)
        return "".join(self.result(site).stdout for site in sites)

    def write_data(self, *sizes, lengths=(1,)):
        """Site n gets sequences whose first values count from 1000 n, unless only one size is given for all."""
        for number in (1, 2, 3):
            first, size = (1000 * number, sizes[(number - 1) % len(sizes)]) if len(sizes) > 1 else (0, sizes[0])
            lines = (f"{i} |x {first + i} {i % 3}\n" * lengths[i % len(lengths)] for i in range(size))
            (self.folder / f"site-{number}").mkdir(exist_ok=True)
            (self.folder / f"site-{number}/data.ctf").write_text("".join(lines))

    def start_endless(self, keys="", site_keys=""):
        """Returns two sites that are training. The second reaches the coordinator through `self.line`."""
        self.write_data(30)
        self.coordinate(f"workers=2 {keys}")
        self.line = self.relay()
        sites = [
            self.join(n, TRAINEE, "session", "endless", keys=site_keys, port=port)
            for n, port in enumerate((self.port, self.line.port), start=1)
        ]
        self.await_text(sites[0], "training")
        return sites

    def models(self):
        return [path.read_bytes() for path in sorted(self.folder.glob("site-*/model?"))]


class GrpcMistakes(SitesTest):
    def test_each_gets_a_suggestion(self):
        for keys, fragment in {
            "mode=real comm=grcp listen=h:1 workers=2": "did you mean 'grpc'",
            "mode=real comm=grpc lisen=h:1 workers=2": "did you mean 'listen'",
            "mode=real comm=grpc join=h:1 invit=f -- true": "did you mean 'invite'",
            "mode=real listen=h:1 workers=2": "listen needs comm=grpc",
            "mode=real comm=grpc workers=2 -- true": "either listen=HOST:PORT",
            "mode=sim comm=grpc listen=h:1 workers=2": "needs mode=real",
            "mode=real comm=grpc listen=7000 workers=2": "must be HOST:PORT",
            "mode=real comm=grpc listen=h:70000 workers=2": "must be HOST:PORT",
            "mode=real comm=grpc listen=h:1": "workers=3",
            "mode=real comm=grpc listen=h:1 workers=2:4": "no range",
            "mode=real comm=grpc listen=h:1 workers=257": "from 1 to 256",
            "mode=real comm=grpc listen=h:1 workers=2 -- true": "runs no program",
            "mode=real comm=grpc listen=h:1 workers=2 sites=a,../b": "sites=berlin,lyon",
            "mode=real comm=grpc listen=h:1 workers=2 data=onw": "did you mean 'own'",
            "mode=real comm=grpc listen=h:1 workers=2 key=k": "all of certificate=FILE",
            "mode=real comm=grpc listen=h:1 workers=2 certificate=c key=k authority=a": "sites=NAME,NAME",
            "mode=real comm=grpc join=h:1 -- true": "invite=FILE",
            "mode=real comm=grpc join=h:1 invite=f": "there is no program",
            "mode=real comm=grpc join=h:1 invite=f restarts=1 -- true": "key of the coordinator",
        }.items():
            with self.subTest(keys):
                self.assert_ends(self.finish(self.start(LOCKSTEP, "run", *keys.split())), 2, fragment)

    def test_a_program_that_no_site_has_started_is_told_how(self):
        job = self.finish(self.start(TRAINEE, LOCKSTEP_BACKEND="grpc"))
        self.assertNotEqual(job.returncode, 0)
        self.assertIn("comm=grpc join=HOST:PORT invite=FILE", job.stderr)

    def test_no_ordinary_program_loads_grpc(self):
        for program in (LOCKSTEP, TRAINEE):
            libraries = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
            self.assertIn("liblockstep", libraries)
            self.assertNotIn("libgrpc", libraries)

    def test_sites_that_do_not_come_are_named(self):
        self.coordinate("workers=3 timeout=1.5")
        self.assert_ends(self.result(self.coordinator), 1, "timed out", "site-1, site-2, site-3")

    def test_a_second_coordinator_leaves_the_first_alone(self):
        self.coordinate("workers=1")
        self.assert_ends(self.result(self.launch("hub", f"listen=127.0.0.1:{self.port}", "workers=1")), 1, "in use")
        self.assert_ends(self.result(self.launch("hub", "listen=127.0.0.1:0", "workers=1")), 1, "invitations=FOLDER")
        self.assert_all_end([self.join(1, TRAINEE)], 0)


class GrpcTraining(SitesTest):
    def test_sites_with_several_workers_train_the_model_of_one_process(self):
        self.write_data(30)
        self.environment["LOCKSTEP_VIRTUAL_WORKERS"] = "3"
        output = self.job([1, 2], SITE_TRAINEE, "steps")
        self.assertIn(
            "grpc, 3 workers on 2 hosts, with CPU tensors through shared memory within a host and TLS", output
        )
        self.assertRegex(self.logs[self.coordinator].read_text(), r"has received \d+ bytes")
        self.assertNotIn("share", self.logs[self.coordinator].read_text())
        shutil.copy(self.folder / "site-1/data.ctf", self.folder)
        self.assert_ends(self.finish(self.start(SITE_TRAINEE, "steps")), 0)
        self.assertEqual(self.models(), [(self.folder / "model0").read_bytes()] * 3)

    def test_dropped_connections_change_no_byte(self):
        self.write_data(30, 20)
        self.job([1, 1], SITE_TRAINEE, "steps")
        unbroken = self.models()
        for model in self.folder.glob("site-*/model?"):
            model.unlink()
        self.coordinate("workers=2")
        relay = self.relay(limit=70_000)
        self.assert_all_end([self.join(n, SITE_TRAINEE, "steps", port=relay.port) for n in (1, 2)], 0)
        self.assertGreater(self.logs[self.coordinator].read_text().count("has connected again"), 4)
        self.assertEqual(self.models(), unbroken)
        self.assertEqual(len(unbroken), 2)

    def test_tensors_far_larger_than_a_message_or_a_window_go_through_a_proxy_that_drops_them(self):
        self.coordinate("workers=2")
        proxy = self.relay(limit=20_000_000, is_proxy=True)
        settings = {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.port}"}
        # The proxy connects to the coordinator whichever port it is asked for.
        sites = [
            self.join(1, SITE_TRAINEE, "sum", "40"),
            self.join(2, SITE_TRAINEE, "sum", "40", port=proxy.port, **settings),
        ]
        self.assert_all_end(sites, 0)
        self.assertIn("has the right sums", self.result(sites[1]).stdout)
        self.assertGreater(len(proxy.requests), 1)
        self.assertIn(f"CONNECT 127.0.0.1:{proxy.port}", proxy.requests[0])

    def test_a_script_may_run_one_program_after_another(self):
        self.assertEqual(self.job([1, 1], "sh", "-c", '"$0" && "$0"', TRAINEE).count("from step 0"), 4)


class GrpcData(SitesTest):
    def assert_reads_everything(self, output, sizes):
        """Returns the steps, each as the first values of the sequences of all ranks."""
        shares = [line.split()[1:] for line in output.splitlines() if line.startswith("share")]
        by_rank = [[share[1:] for share in shares if share[0] == rank] for rank in sorted({s[0] for s in shares})]
        steps = list(zip(*by_rank, strict=True))
        self.assertEqual([{share[0] for share in step} for step in steps].count({"ends"}), 2)
        values = [[int(value) for share in step for value in share[1:]] for step in steps]
        expected = [1000 * number + i for number, size in enumerate(sizes, start=1) for i in range(size)]
        self.assertEqual(sorted(itertools.chain(*values)), sorted(expected * 2))
        self.assertEqual(len(set(self.models())), 1)
        return values

    def test_files_of_different_lengths_are_read_whole(self):
        self.write_data(41, 17, 2)
        output = self.job([2, 1, 1], SITE_TRAINEE, "steps")
        self.assertIn("41 samples at rank 0, 1; 17 samples at rank 2; 2 samples at rank 3", output)
        self.assertEqual([len(step) for step in self.assert_reads_everything(output, (41, 17, 2))], [10] * 12)

    def test_sequences_under_block_momentum(self):
        self.write_data(23, 9, lengths=(1, 12, 3))
        self.assertTrue(all(self.assert_reads_everything(self.job([1, 1], SITE_TRAINEE, "blocks"), (23, 9))))

    def test_the_coordinator_can_insist_on_the_same_data(self):
        self.write_data(20, 21)
        self.assertIn("different data", self.job([1, 1], SITE_TRAINEE, "steps", keys="data=same", status=1))

    def test_the_same_file_gives_the_bytes_of_any_other_job(self):
        self.write_data(23, lengths=(1, 4, 2))
        self.assertNotIn("different data", self.job([1, 1], SITE_TRAINEE, "steps"))
        shutil.copy(self.folder / "site-1/data.ctf", self.folder)
        self.assert_ends(self.lockstep("run workers=2", SITE_TRAINEE, "steps"), 0)
        self.assertEqual(self.models(), [(self.folder / "model0").read_bytes()] * 2)

    def test_sites_must_number_their_labels_alike(self):
        config = self.folder / "job.cntk"
        config.write_text("""command = train
            parallelTrain = true
            train = {
                action = "train"; modelPath = "out/model"
                BrainScriptNetworkBuilder = {
                    x = Input {1}; y = Input {2}
                    loss = CrossEntropyWithSoftmax (y, ParameterTensor {(2:1)} * x)
                    featureNodes = (x); labelNodes = (y); criterionNodes = (loss)
                }
                SGD = {
                    minibatchSize = 4; maxEpochs = 1; learningRatesPerSample = 0.1
                    ParallelTrain = { parallelizationMethod = "DataParallelSGD" }
                }
                reader = {
                    readerType = "UCIFastReader"; file = "pets.txt"; allowMapCreation = true
                    x = { start = 0; dim = 1 }
                    y = { file = "kinds.txt"; start = 0; dim = 1; labelDim = 2; labelMappingFile = "names.txt" }
                }
            }""")
        for number, kinds in enumerate(("cat\ndog\n", "dog\ncat\n"), start=1):
            (self.folder / f"site-{number}").mkdir()
            (self.folder / f"site-{number}/pets.txt").write_text("1\n2\n" * 3)
            (self.folder / f"site-{number}/kinds.txt").write_text(kinds * 3)
        refusal = self.job([1, 1], config=config, status=1)
        self.assertIn("rank 0 and rank 1 number the labels or words of", refusal)
        shutil.copy(self.folder / "site-1/names.txt", self.folder / "site-2")
        self.assertRegex(self.job([1, 1], config=config), r"Epoch\[ 1 of 1\].* \* 12")

    def test_a_session_resumes_with_the_same_bits(self):
        self.write_data(30, 11)
        unbroken = re.findall(r"rank \d: 0x.*", self.job([1, 1], TRAINEE, "session"))
        for file in self.folder.glob("site-1/checkpoint*"):
            file.unlink()
        self.job([1, 1], TRAINEE, "session", "is-signalled", status=75)
        self.assertIn("has saved its work", self.logs[self.coordinator].read_text())
        output = self.job([1, 1], TRAINEE, "session")
        self.assertIn("resuming from", output)
        self.assertEqual((len(unbroken), re.findall(r"rank \d: 0x.*", output)), (2, unbroken))

    def test_a_config_has_epochs_and_statistics_of_all_files(self):
        self.write_data(30, 10)
        config = self.folder / "job.cntk"
        config.write_text("""command = train
            parallelTrain = true
            train = {
                action = "train"; modelPath = "out/model"
                BrainScriptNetworkBuilder = {
                    x = Input {2}
                    mean = Mean (x)
                    W = ParameterTensor {(1:2), initValue = 0}
                    loss = SquareError (W * (x - mean), Constant (0) .* (W * x))
                    first = ReduceSum (Slice (0, 1, mean + Constant (0) .* x))
                    featureNodes = (x); criterionNodes = (loss); evaluationNodes = (first)
                }
                SGD = {
                    minibatchSize = 7; maxEpochs = 2; keepCheckPointFiles = true; learningRatesPerSample = 1e-9
                    ParallelTrain = { parallelizationMethod = "DataParallelSGD" }
                }
                reader = {
                    readerType = "CNTKTextFormatReader"; file = "data.ctf"
                    input = { x = { dim = 2; format = "dense" } }
                }
            }""")

        def run(status, *overrides):
            return self.job([1, 1], *overrides, config=config, status=status)

        mean = (sum(range(1000, 1030)) + sum(range(2000, 2010))) / 40
        self.assertRegex(run(0), rf"Epoch\[ 2 of 2\].* \* 40; first = {mean}0* \* 40")
        (self.folder / "site-1/out/model").unlink()
        resumed = run(0)
        self.assertRegex(resumed, r"Epoch\[ 2 of 2\].* \* 40")
        self.assertNotIn("Epoch[ 1 of 2]", resumed)
        late = "train=[SGD=[ParallelTrain=[parallelizationStartEpoch=2]]]"
        self.assertIn("not trained in parallel", run(1, late, "makeMode=false"))


class GrpcFailures(SitesTest):
    def test_everyone_ends_with_the_first_failure(self):
        self.coordinate("workers=3")
        sites = [self.join(number, TRAINEE, "throws") for number in (1, 2, 3)]
        self.assert_all_end(sites, 1)
        for process in (*sites, self.coordinator):
            self.assertRegex(
                self.result(process).stdout, r"rank 1 failed first, with status 1. It said:\n.*on fire\n(.*help\n)?\Z"
            )

    def test_a_restart_goes_on_from_the_checkpoint(self):
        self.coordinate("workers=2 restarts=1")
        script = '[ "$LOCKSTEP_RESTART$RANK" = 11 ] && touch checkpoint; exec "$0" exits checkpoints'
        sites = [self.join(number, "sh", "-c", script, TRAINEE) for number in (1, 2)]
        self.assert_all_end(sites, 0, "rank 1 failed first, with status 7", "restart 1 of 1")
        self.assertIn("from step 3", self.result(sites[1]).stdout)

    def test_ctrl_c_at_a_site_ends_everyone(self):
        sites = self.start_endless()
        sites[1].send_signal(signal.SIGINT)
        self.assert_all_end(sites, 130)
        self.assertIn("site-2 has got SIGINT", self.result(sites[0]).stdout)

    def test_ctrl_c_at_the_coordinator_ends_a_site_that_waits(self):
        self.coordinate("workers=2")
        site = self.join(1, "true")
        self.await_text(site, "has joined")
        self.coordinator.send_signal(signal.SIGINT)
        self.assert_all_end([site], 130)

    def test_sigterm_at_the_coordinator_saves_the_work(self):
        sites = self.start_endless()
        self.coordinator.terminate()
        self.assert_all_end(sites, 75, "has saved its work")
        self.assertTrue((self.folder / "site-1/checkpoint.ckp").exists())


class GrpcLosses(SitesTest):
    def test_a_late_rank_is_named(self):
        self.coordinate("workers=2")
        sites = [self.join(1, TRAINEE, keys="timeout=1"), self.join(2, "sleep", "60")]
        self.assert_all_end(sites, 1, "timed out after 1 s in joining the job, waiting for rank 1")

    def test_a_rank_that_ends_without_joining_is_named(self):
        self.coordinate("workers=2")
        self.assert_all_end([self.join(1, TRAINEE), self.join(2, "true")], 1, "rank 1 has left the job")

    def test_a_line_that_stays_down_ends_everyone_with_the_cause(self):
        sites = self.start_endless("hostTimeout=3", "hostTimeout=3")
        self.line.close()
        for process in (sites[0], self.coordinator):
            self.assertIn("site-2 (rank 1) is lost: it has not answered for 3 s", self.result(process).stdout)
        self.assertRegex(self.result(sites[1]).stdout, r"the coordinator at \S+ is lost: .*\n\Z")
        self.assert_all_end(sites, 1)

    def test_a_connection_that_goes_silent_is_replaced(self):
        sites = self.start_endless(site_keys="hostTimeout=9")
        self.line.muted.update(self.line.sockets)
        self.await_text(self.coordinator, "site-2 has connected again")
        sites[0].terminate()
        self.assert_all_end(sites, 75)

    def test_a_killed_launcher_takes_the_job_with_it(self):
        sites = self.start_endless()
        sites[1].kill()
        for process in (sites[0], self.coordinator):
            self.assert_ends(self.result(process), 129, "site-2 has got SIGHUP")


class GrpcTrust(SitesTest):
    def assert_refused(self, invitation, fragment, keys=""):
        site = self.launch("other", *f"join=127.0.0.1:{self.port} invite={invitation} {keys}".split(), "--", "true")
        self.assert_ends(self.result(site), 1, fragment)

    def secret(self, name, data):
        path = self.folder / name
        path.touch(0o600)
        path.write_bytes(data)
        return path

    def test_refusals_do_not_disturb_the_job(self):
        self.coordinate("workers=2")
        self.assertEqual(self.invitation(1).stat().st_mode & 0o777, 0o600)
        self.assertEqual(self.invitation(1).parent.stat().st_mode & 0o777, 0o700)
        text = self.invitation(2).read_bytes()
        first = self.join(1, TRAINEE)
        self.await_text(first, "has joined")

        self.assert_refused(self.invitation(1), "has already been used")
        self.assert_refused(self.invitation(2), "room for 1 more", "workers=2")
        # The authority of this sample was forgotten when it was made, so its key opens nothing.
        sample = (Path(__file__).parent / "Samples/version-1.invite").read_bytes()
        self.assert_refused(self.secret("sample", sample), "is not for the coordinator")
        self.assert_refused(self.secret("newer", text.replace(b"invitation 1", b"invitation 2")), "has version 2")
        self.assert_refused(self.secret("short", text[:-60]), "no whole private key")
        self.assert_refused(self.secret("hello", b"hello"), "not an invitation")
        mistyped = self.join(2, "./trian")
        self.assert_ends(self.result(mistyped), 127, "cannot run './trian'")
        self.assert_refused(self.folder / "absent", "No such file")
        self.secret("open", text).chmod(0o640)
        self.assert_refused(self.folder / "open", "chmod 600")

        with socket.create_connection(("127.0.0.1", self.port)) as stranger, contextlib.suppress(OSError):
            stranger.sendall(b"GET / HTTP/1.0\r\n\r\n" * 100_000)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.invitation(2))
        context.set_alpn_protocols(["h2"])
        plain = socket.create_connection(("127.0.0.1", self.port))
        with (
            context.wrap_socket(plain, server_hostname="lockstep-coordinator") as anonymous,
            contextlib.suppress(OSError),
        ):
            self.assertEqual(anonymous.recv(100), b"")  # A caller with a certificate would get HTTP/2's settings.

        self.invitation(2).write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n").rstrip())
        for process in self.processes():
            self.assertNotIn(
                text.splitlines()[-3], (process / "cmdline").read_bytes() + (process / "environ").read_bytes()
            )
        self.assert_all_end([first, self.join(2, TRAINEE)], 0)
        self.assertNotIn(text.splitlines()[-3].decode(), self.explanation())

    def call(self, first, *packets):
        """Sends one batch as site-2, and returns the response with its headers."""
        batch = b"\x08" + varint(first) + b"".join(b"\x1a" + varint(len(packet)) + packet for packet in packets)
        release = re.search(r"\d+\.\d+\.\d+", self.finish(self.start(LOCKSTEP, "--version")).stdout)[0]
        headers = {"version": f"1/{release}", "session": "one", "workers": "1"}
        words = ["curl", "--http2", "--silent", "--include", "--max-time", "20", "--data-binary", "@-"]
        words += ["--cacert", self.invitation(2), "--cert", self.folder / "own.pem", "--noproxy", "*"]
        words += ["-H", "content-type: application/grpc", "-H", "te: trailers"]
        words += [word for name, value in headers.items() for word in ("-H", f"lockstep-{name}: {value}")]
        words += ["--resolve", f"lockstep-coordinator:{self.port}:127.0.0.1"]
        words.append(f"https://lockstep-coordinator:{self.port}/lockstep.relay.Relay/Join")
        return subprocess.run(words, input=struct.pack(">BI", 0, len(batch)) + batch, capture_output=True).stdout

    def test_a_site_cannot_speak_as_another_or_send_too_much(self):
        def packet(kind, sender, recipients, payload):
            return struct.pack(f"<IIQII{len(recipients)}I", kind, sender, 0, 0, len(recipients), *recipients) + payload

        def line(text):
            return packet(5, 0, [], text.encode())

        self.coordinate("workers=2")
        self.secret("own.pem", b"-----BEGIN" + self.invitation(2).read_bytes().split(b"-----BEGIN", 2)[2])
        site = self.join(1, *AWAIT_GO)
        self.call(0, line("ready"))
        self.wait_until((self.folder / "site-1/started").exists)
        self.call(1, packet(1, 0, [0], b"forged"), line("ended 0 256 0 forged"), line("lost 0 1 forged"))
        self.await_text(self.coordinator, "dropped a packet of site-2")
        self.await_text(self.coordinator, "dropped a report of site-2")
        # The failure that rides on the oversized message must not arrive.
        self.call(4, line("ended 1 256 0 oversized"), bytes(1 << 20))
        self.call(4, line("ended 1 0 1"), line("bye"))
        (self.folder / "go").touch()
        self.assert_all_end([site], 0)
        self.assertNotRegex(self.explanation(), "forged|oversized")

    def test_the_users_own_certificates(self):
        def issue(name, *options):
            words = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name}".split()
            words += ["-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
            subprocess.run(words, cwd=self.folder, check=True, capture_output=True)
            return f"certificate=../{name}.pem key=../{name}.key authority=../ca.pem"

        def join(files):
            return self.launch("site", f"join=localhost:{self.port}", *files.split(), "--", TRAINEE)

        issue("ca")
        signed = ("-CA", "ca.pem", "-CAkey", "ca.key")
        self.coordinate(f"workers=2 sites=lyon,bern {issue('hub', *signed, '-addext', 'subjectAltName=DNS:localhost')}")
        self.assert_ends(self.result(join(issue("oslo", *signed))), 1, "names none of the job's sites")
        self.assert_ends(self.result(join(issue("bern"))), 1, "TLS handshake")
        sites = [join(issue(name, *signed)) for name in ("bern", "lyon")]
        self.assert_all_end(sites, 0)
        self.assertIn("rank 1 of 2", self.result(sites[0]).stdout)
        self.assertEqual(list((self.folder / "hub").iterdir()), [])


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)
