import shutil
import subprocess

import pytest

from tests.support import REPO


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """A repository that holds the working tree as it would be committed."""
    folder = tmp_path_factory.mktemp("clone")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=REPO, text=True).split("\0"):
        if (REPO / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPO / name, folder / name, follow_symlinks=False)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "--all"], ["commit", "--no-verify", "--message=Add everything"]):
        subprocess.run([*git, *step], cwd=folder, check=True, capture_output=True)
    return folder
