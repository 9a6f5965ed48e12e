import os
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def reference():
    """The folder of published cases, which are other people's data and so are not committed."""
    folder = os.environ.get("BAYESLIN_REFERENCE")
    if not (folder and Path(folder).is_dir()):
        # A skip would let CI pass with no published answer checked.
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("set BAYESLIN_REFERENCE to the folder of reference cases")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def our_old_files_are_read_in_this_process():
    """A child for each would take most of the tests' time. Copies of them still get one."""
    from bayeslin.storage import hdf

    def read(path, newest, in_child=hdf.read_in_child):
        ours = Path(__file__).parent in Path(path).absolute().parents
        return (hdf.read if ours else in_child)(path, newest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hdf, "read_in_child", read)
        yield


@pytest.fixture
def line():
    """Intercept 1.4, slope 0.8, RSS 3.6."""
    return pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [1, 3, 2, 5, 4]})


@pytest.fixture
def binary():
    """Logistic intercept -ln 4, slope ln 8."""
    return pd.DataFrame({"x": [0, 0, 0, 0, 0, 1, 1, 1], "y": [0, 0, 1, 0, 0, 1, 0, 1]})
