import json
import subprocess
import sys

import pytest

# Root may enter any folder, so the listing is made as another user.
LIST_HERE = """
import json, os, pathlib
from glove_stream.sources.files.folder import list_files
if not os.getuid():
    os.setuid(65534)
files, unreadable, *_ = list_files(pathlib.Path(), lambda name: False)
print(json.dumps([sorted(files), unreadable]))
"""


@pytest.mark.parametrize("mode", [0o000, 0o111, 0o444], ids=oct)
def test_a_folder_that_cannot_be_listed_or_entered_is_reported(tmp_path, mode):
    for name in ("open", "barred"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text("some words\n")
    (tmp_path / "broken").symlink_to("nowhere")
    for folder, given in ((".", 0o755), ("open", 0o755), ("barred", mode)):
        (tmp_path / folder).chmod(given)
    output = subprocess.check_output([sys.executable, "-c", LIST_HERE], cwd=tmp_path)
    (tmp_path / "barred").chmod(0o755)
    files, unreadable = json.loads(output)
    assert files == ["broken", "open/a.txt"]
    assert unreadable == {"barred/": "the folder cannot be read: Permission denied"}
