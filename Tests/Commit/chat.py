"""chat.py CMAKE BUILD SUITE: an installed `lockstep commit interface=chat`, with scripted servers on loopback."""

import json
import os
import runpy
import subprocess
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from installed import ARGUMENTS, documents, installed

KEY = "sk-a-made-up-key"


def completion(text, reason="stop"):
    return 200, {}, json.dumps({"choices": [{"message": {"content": text}, "finish_reason": reason}]})


def code(text):
    return completion(f"Here it is.\n```cpp\n{text}\n```\nGood luck!")


class ScriptedServer(HTTPServer):
    """Sends the given answers in turn, and keeps the requests."""

    def __init__(self, answers):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers, self.requests = list(answers), []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.requests.append(body | {"path": self.path, "authorization": self.headers["Authorization"]})
        status, headers, text = self.server.answers.pop(0)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


class ChatTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def serve(self, *answers):
        server = self.enterContext(ScriptedServer(answers))
        self.addCleanup(server.shutdown)
        return server

    def chat(self, url, *keys, typed="", status=1, description="a learner like Lion", **settings):
        """Returns all that the command has printed, which must not hold the key."""
        keys = (f"description={description}", *keys) if description else keys
        job = subprocess.run(
            [PREFIX / "bin/lockstep", "commit", "interface=chat", f"endpoint={url}", *keys],
            cwd=self.folder,
            env=os.environ | {"OPENAI_API_KEY": KEY} | settings,
            input=typed,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=280,
        )
        self.assertEqual(job.returncode, status, job.stdout)
        self.assertNotIn(KEY, job.stdout)
        self.assertNotIn("Traceback", job.stdout)
        return job.stdout

    def files(self):
        return sorted(path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*") if path.is_file())


class Chat(ChatTest):
    def test_errors_go_back_and_the_end_of_input_means_no(self):
        server = self.serve(code("int main() { return missing; }"), code("int main() {} // \x1b[2K\u202e\r"))
        output = self.chat(server.url, "model=tiny", "context=8192")
        first, second = server.requests
        self.assertEqual(
            [first[name] for name in ("path", "authorization", "model", "max_tokens")],
            ["/v1/chat/completions", f"Bearer {KEY}", "tiny", 2048],
        )
        self.assertIn("class HeavyBall", first["messages"][0]["content"])
        self.assertLess(len(first["messages"][0]["content"]), 3 * 4096)
        self.assertEqual(first["messages"][1], {"role": "user", "content": "a learner like Lion"})
        self.assertRegex(second["messages"][-1]["content"], r"Main.cpp:1:\d+: error: .*missing")
        self.assertIn("int main() {} // \\x1b[2K\\u202e", output)
        self.assertIn("nothing was run", output)
        self.assertEqual(self.files(), ["learner/CMakeLists.txt", "learner/Main.cpp"])

    def test_the_kind_chooses_the_headers_and_a_new_folder(self):
        (self.folder / "function").mkdir()
        server = self.serve(code("int main() {}"))
        self.chat(server.url, description=None, typed="the activation GELU\nno\n")
        self.assertIn("class CNTK_API Function", server.requests[0]["messages"][0]["content"])
        self.assertEqual(self.files(), ["function-2/CMakeLists.txt", "function-2/Main.cpp"])
        self.assertIn("exists already", self.chat(server.url, "folder=function", status=2))
        self.assertIn("no description", self.chat(server.url, description=None, status=2))

    def test_the_attempts_are_bounded(self):
        server = self.serve(completion("No."), completion("```cpp\nint main(", "length"), *[code("int")] * 2)
        output = self.chat(server.url, "attempts=3")
        self.assertEqual([len(request["messages"]) for request in server.requests], [2, 4, 4])
        for words in ("has no ```cpp block", "cut off", "none of 3 attempts"):
            self.assertIn(words, output)

    def test_no_local_file_reaches_the_model(self):
        private = self.folder / "private.h"
        private.write_text("confidential words\n")
        tries = [
            f'#include "{private}"',
            f"#include <Lockstep/../../../../../../..{private}>",
            f'#define NAME "{private}"\n#include NAME',
            f'/* a\n */ %: include "{private}"',
            f'#inc\\\nlude "{private}"',
            f'#line 1 "{private}"\nwrong',
            f'asm(".include \\"{private}\\"");',
        ]
        server = self.serve(*map(code, tries), completion("No."))
        output = self.chat(server.url, f"attempts={len(tries) + 1}")
        self.assertEqual(output.count("is not allowed"), len(tries))
        self.assertNotIn("confidential", output + json.dumps(server.requests))

    def test_after_a_yes_the_program_is_built_and_vetted_without_the_key(self):
        program = (
            'extern "C" int puts(const char*); extern char** environ;\nint main() { for (char** e = environ; *e; ++e) '
        )
        server = self.serve(code("void Lost(); int main() { Lost(); }"), code(program + "puts(*e); }"))
        compiler = self.folder / "compiler"
        compiler.write_text(f'#!/bin/sh\nenv >>{self.folder}/seen\nexec c++ "$@"\n')
        compiler.chmod(0o755)
        output = self.chat(server.url, typed="y\nyes", CXX=str(compiler), COPY=f"Bearer {KEY}")
        self.assertIn("undefined reference to `Lost()'", server.requests[1]["messages"][-1]["content"])
        self.assertIn("LOCKSTEP_VET=", output)
        self.assertIn("lockstep commit failed", output)
        self.assertNotIn(KEY, (self.folder / "seen").read_text())

    def test_a_redirect_is_not_followed(self):
        other = self.serve()
        for status in (302, 307):
            server = self.serve((status, {"Location": other.url}, ""))
            self.assertIn("is not followed", self.chat(server.url))
        self.assertEqual((other.requests, self.files()), ([], []))

    def test_a_keyfile_and_bad_answers(self):
        (self.folder / "key").write_bytes(f"\ufeff{KEY}\r\n".encode())
        server = self.serve((400, {}, "use max_completion_tokens"), (401, {}, f"{KEY} is wrong"), (200, {}, "[]"))
        self.assertIn("answered 401", self.chat(server.url, "keyfile=key", "tokens=99", OPENAI_API_KEY=""))
        self.assertEqual(server.requests[1]["authorization"], f"Bearer {KEY}")
        self.assertEqual(server.requests[1]["max_completion_tokens"], 99)
        self.assertIn("did not send a chat completion", self.chat(server.url, OPENAI_API_KEY=""))
        self.assertIsNone(server.requests[2]["authorization"])

    def test_bad_settings_are_refused_before_any_request(self):
        server = self.serve()
        for url, keys, settings, words in (
            (server.url.removeprefix("http://"), [], {}, "must be a URL"),
            (server.url.replace("//", f"//me:{KEY}@"), [], {}, "must not hold a password"),
            (server.url, [], {"OPENAI_API_KEY": f"{KEY}\nmore"}, "one word"),
            (server.url, [f"keyfile={KEY}"], {}, "cannot read the keyfile"),
            (server.url, [f"key={KEY}"], {}, "unknown key 'key'"),
            (server.url, ["context=2048"], {}, "raise context"),
        ):
            self.assertIn(words, self.chat(url, *keys, status=2, **settings))
        self.assertEqual(server.requests, [])

    def test_a_key_goes_over_plain_http_only_to_this_host(self):
        """Only makes the objects, which connect to nothing until they are asked for a reply."""
        script = runpy.run_path(str(next(PREFIX.rglob("commit_chat.py"))))

        def make(url, key=KEY):
            return script["Endpoint"](url, key, None, 100, 1)

        for host in ("a.invalid", "192.0.2.1", "[2001:db8::1]:80", "localhost.invalid", "127.0.0.1.invalid"):
            for scheme in ("http", "HTTP"):
                with self.assertRaisesRegex(script["ChatError"], "would travel unencrypted") as refusal:
                    make(f"{scheme}://{host}/v1")
                self.assertEqual(refusal.exception.status, 2)
            self.assertEqual(make(f"https://{host}/v1").key, KEY)
            self.assertEqual(make(f"http://{host}/v1", "").key, "")
        for host in ("localhost", "127.0.0.1:8080", "[::1]"):
            self.assertEqual(make(f"http://{host}/v1").key, KEY)


class ChatExample(ChatTest):
    def test_a_correct_program_passes(self):
        server = self.serve(code((documents(PREFIX) / "Examples/OwnParts/Train.cpp").read_text()))
        output = " ".join(self.chat(server.url, "steps=5", typed="y\n", status=0).split())
        for finding in ("function Squash", "learner HeavyBall", "communicator of the library", "lockstep check"):
            self.assertIn(f"passed {finding}", output)


with installed() as PREFIX:
    unittest.main(argv=["chat.py", *ARGUMENTS])
