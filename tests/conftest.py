import os
import shutil
import signal
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import HealthCheck, settings
from tiny import SHARED, save_model

import chid
from chid.backbones.machine import nvidia_cards
from chid.data.folders import SAMPLE
from chid.decoding.ensemble import ensemble

# Tiny models gain nothing from more threads, and several processes may share two cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Containers often set this, and then each process that a test starts compiles Paddle again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "chid",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("chid")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not nvidia_cards():
        pytest.skip("no NVIDIA card")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test reads or writes the checkout's data/ and output/."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHID_HOME", str(tmp_path))
    monkeypatch.setenv("PPNLP_HOME", str(tmp_path / "paddlenlp"))


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process; gives its exit code, output and messages."""
    from chid.cli import main

    def run(*arguments):
        capsys.readouterr()
        code = main(list(map(str, arguments)))
        return (code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real ChID files are not beside this checkout")
    return SHARED


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone") / "tiny-bert"
    save_model(folder)
    return folder


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """The bundled sample, as a user's own folder."""
    return shutil.copytree(SAMPLE, tmp_path_factory.mktemp("data") / "成语 data")


@pytest.fixture(scope="session")
def train(backbone, data, tmp_path_factory):
    quick = {"batch_size": 8, "learning_rate": 1e-3, "max_length": 32, "scorer": "choice"}
    cache = tmp_path_factory.mktemp("cache")
    return partial(chid.train, model=backbone, data=data, device="cpu", cache=cache, **quick)


@pytest.fixture(scope="session")
def runs(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return {name: train(scorer=name, epochs=2, out=folder / name) for name in ("choice", "cloze")}


@pytest.fixture(scope="session")
def pair(train, tmp_path_factory):
    """A default run. Tiny models learn nothing, so its weights are set rather than fitted."""
    from chid.runs import handover

    def weigh(members, *_):
        weights = [0.8, 0.3][: len(members)]
        return weights, ensemble(list(members.values()), weights)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(handover, "weigh", weigh)
        return train(scorer="both", out=tmp_path_factory.mktemp("runs") / "pair")


@pytest.fixture(params=["choice", "cloze"])
def scorer(request):
    return request.param


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder, and the loopback address that serves it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / "served"
    folder.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def stop_at(monkeypatch):
    """Runs `train` until a signal arrives during the given step."""

    def run(train, at, number=signal.SIGINT, stage=None):
        from chid.training.learner import Learner

        step = Learner.step

        def interrupted(self, n, *rest):
            if n == at and stage in (None, self.stage.name):
                os.kill(os.getpid(), number)
            return step(self, n, *rest)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="--resume"):
            patch.setattr(Learner, "step", interrupted)
            train()

    return run
