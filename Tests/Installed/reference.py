"""reference.py CMAKE BUILD HAS_DOXYGEN: the installed API reference has the headers' names and comments."""

import html
import re
from pathlib import Path

from installed import ARGUMENTS, BUILD, documents, installed, skip

EXPECTED = {
    "index.html": ["API reference", "CNTK::TrainingSession"],
    "namespaceCNTK.html": ["InitializeDistributed", "Joins the job that a launcher started", "AdamLearner", "Times"],
    "namespaceCNTK_1_1Layers.html": ["Dense", "LSTM"],
    "classCNTK_1_1Function.html": ["Evaluate", "Runs Forward in inference mode", "Save", "Load"],
    "classCNTK_1_1Trainer.html": ["TrainMinibatch", "SaveCheckpoint"],
    "CNTKLibraryC_8h.html": ["CNTK_EvaluateSequence", "Frees a model"],
    "files.html": ["Event files for TensorBoard"],
}

if ARGUMENTS[0] != "1":
    skip("the build has no API reference, because it did not find Doxygen")
warnings = (Path(BUILD) / "Source/Packaging/doxygen-warnings.txt").read_text()
assert not warnings, warnings

with installed() as prefix:
    reference = documents(prefix) / "Reference"
    for page, phrases in EXPECTED.items():
        text = html.unescape(re.sub(r"<[^>]*>", "", (reference / page).read_text()))
        for phrase in phrases:
            assert phrase in text, f"{page} lacks {phrase!r}"
        assert "visibility" not in text and "CNTK_API void" not in text, f"{page} shows the macro that exports names"

    files = (reference / "files.html").read_text()
    for header in (prefix / "include").rglob("*.h"):
        assert f">{header.name}<" in files, f"the reference lacks {header.name}"
    assert not list(reference.glob("*lockstep_1_1*")), "the reference has the library's internals"
