import numpy as np
import pytest
import torch
from torch import nn

from algorithms.runtime import Network
from algorithms.training.export import export_onnx, load_weights
from algorithms.training.job import Job, TrainingError
from algorithms.training.loop import Schedule, checkpoint_path, fit

SCHEDULE = Schedule(steps=30, learning_rate=0.05, checkpoint_seconds=0)


def make_job(folder, seed=0):
    return Job([], folder, folder, executor=None, seed=seed, say=lambda line: None)


def make_network(seed=0, channels=4):
    torch.manual_seed(seed)
    return nn.Sequential(
        nn.Conv2d(1, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.Conv2d(channels, 1, 1)
    )


def learn_doubling(folder, *, seed=0, stop_at=None):
    """The loss depends on a count carried between steps, as it does on mined negatives."""
    network, seen = make_network(), torch.zeros(1)

    def batch_loss(rng):
        if seen.item() == stop_at:
            raise KeyboardInterrupt
        seen.add_(1)
        x = torch.from_numpy(rng.standard_normal((4, 1, 8, 8), np.float32))
        return (network(x) - 2 * x).square().mean() * (1 + seen.item() % 3)

    job = make_job(folder, seed)
    path = checkpoint_path(job, "doubling", SCHEDULE)
    return fit(network, batch_loss, SCHEDULE, job, path, memory={"seen": seen})


def same_weights(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values()))


def test_it_learns(tmp_path):
    x = torch.randn(4, 1, 8, 8)
    assert (learn_doubling(tmp_path)(x) - 2 * x).square().mean() < 0.2


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        learn_doubling(tmp_path / "broken", stop_at=13)
    resumed = learn_doubling(tmp_path / "broken", stop_at=5)  # which a fresh start would meet
    assert same_weights(resumed, learn_doubling(tmp_path / "whole"))


def test_another_seed_does_not_resume_the_first(tmp_path):
    assert not same_weights(learn_doubling(tmp_path), learn_doubling(tmp_path, seed=1))


def test_a_damaged_checkpoint_is_named(tmp_path):
    checkpoint_path(make_job(tmp_path), "doubling", SCHEDULE).write_bytes(b"PK\3\4")
    with pytest.raises(TrainingError, match=r"doubling-\w+\.pt is damaged"):
        learn_doubling(tmp_path)


def test_divergence_is_an_error(tmp_path):
    with pytest.raises(TrainingError, match="diverged"):
        fit(
            make_network(),
            lambda rng: torch.tensor(np.nan),
            SCHEDULE,
            make_job(tmp_path),
            tmp_path / "a.pt",
        )


def test_an_export_runs_at_any_size_and_gives_its_weights_back(tmp_path):
    network, path = make_network().eval(), tmp_path / "net.onnx"
    network[1].running_mean.fill_(0.3)
    export_onnx(network, torch.zeros(1, 1, 8, 8), path)
    x = torch.randn(3, 1, 12, 20)
    np.testing.assert_allclose(Network(path)(x.numpy())[0], network(x).detach(), atol=1e-5)
    load_weights(other := make_network(seed=1), path)
    assert same_weights(network, other)
    with pytest.raises(TrainingError, match="another design"):
        load_weights(make_network(channels=5), path)


def test_a_halved_export_is_smaller_and_computes_nearly_the_same(tmp_path):
    network, x = make_network(channels=600).eval(), torch.randn(2, 1, 8, 8)
    whole, halved = tmp_path / "whole.onnx", tmp_path / "halved.onnx"
    export_onnx(network, x, whole)
    export_onnx(network, x, halved, halved=True)
    assert halved.stat().st_size < 0.7 * whole.stat().st_size
    np.testing.assert_allclose(Network(halved)(x.numpy())[0], network(x).detach(), atol=3e-3)
    load_weights(other := make_network(seed=1, channels=600), halved)
    torch.testing.assert_close(other.state_dict(), network.state_dict(), atol=1e-3, rtol=0)
