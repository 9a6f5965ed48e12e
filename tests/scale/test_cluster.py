"""A real cluster of two processes on loopback."""

import dask.dataframe as dd
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from bayeslin.data.partitioned import PartitionedRows
from bayeslin.errors import DataError, DataWarning
from tests.models import CASES
from tests.scale.common import assert_same, awkward


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("name", ["linear", "naive-bayes", "softmax"])
def test_a_cluster_fits_and_predicts(client, name):
    case = CASES[name]
    table = awkward(case)
    table.loc[[5, 395], "v"] = np.nan
    with pytest.warns(DataWarning, match="Dropped 2 of 400") as caught:
        ours = case.make(method="map", prior="weak").fit(dd.from_pandas(table, npartitions=4))
    assert len(caught) == 1
    table = table.dropna()
    theirs = case.make(method="map", prior="weak").fit(table)
    assert_same(ours, theirs)
    X = dd.from_pandas(table, npartitions=3)
    expected = theirs.predict(table).tolist()
    if name == "linear":  # a column is near 1e8, so the intercept rounds at about 1e-8
        expected = pytest.approx(expected, rel=1e-6, abs=1e-7)
    assert ours.predict(X).compute().tolist() == expected
    with pytest.raises(DataError, match=r"'new'.*partition"):
        ours.score(X.assign(tree="new"))


@pytest.mark.slow
def test_killing_a_worker_during_a_fit_changes_nothing(cluster, client, monkeypatch, tmp_path):
    case = CASES["logistic"]
    table = case.data(2000)
    X = dd.from_pandas(table, npartitions=6)
    undisturbed = case.make().fit(X)
    workers = {nanny.pid for nanny in cluster.workers.values()}
    passes, reduce, marker = [], PartitionedRows.reduce, tmp_path / "killed"

    def third_pass_kills(self, statistic, merge):
        def dying(block):
            me = psutil.Process()
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return statistic(block)
            assert me.pid in workers
            marker.write_text(str(me.pid))
            me.kill()

        passes.append(1)
        return reduce(self, dying if len(passes) == 3 else statistic, merge)

    monkeypatch.setattr(PartitionedRows, "reduce", third_pass_kills)
    disturbed = case.make().fit(X)
    assert int(marker.read_text()) in workers - {nanny.pid for nanny in cluster.workers.values()}
    np.testing.assert_array_equal(disturbed.summary(), undisturbed.summary())
    assert_same(disturbed, case.make().fit(table), 1e-6)
