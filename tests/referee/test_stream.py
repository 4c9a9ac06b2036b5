import gc
import pickle
import tracemalloc

import jax
import numpy as np
import pytest

from calibrant import device
from calibrant.claims.outcome import count_batch
from calibrant.methods import built_in
from calibrant.methods.batched import DeviceMethod, model_of, run_batch
from calibrant.methods.protocol import Result
from calibrant.nulls import family_of
from calibrant.nulls.effects import fit_effects
from calibrant.nulls.replace import draw_batch
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Feed, Scenario, Stream
from calibrant.referee.trial import Trial
from calibrant.study import Design, load
from tests.support import small

SCENARIO = Scenario("relabelled", "matched")


@pytest.fixture(scope="module")
def study():
    return load(*small(), Design("condition"))


@pytest.fixture(scope="module")
def voom(study):
    with built_in()["voom"].prepare(study, 0.05) as run:
        yield run


def test_replicates_do_not_depend_on_the_batch_size_or_where_they_start(study, voom):
    large, tiny = (Stream(family_of(study), Settings(), device.choose(), size) for size in (16, 3))
    (whole, truth), (part, part_truth) = large.draw(SCENARIO, 0, 16), tiny.draw(SCENARIO, 5, 3)
    for ours, theirs in ((whole.x, part.x), (whole.y, part.y), (truth, part_truth)):
        np.testing.assert_array_equal(ours[5:8], theirs)
    feed = Feed(tiny, SCENARIO, voom)
    in_pieces = np.concatenate([feed.take(count) for count in (1, 7, 32)])
    assert in_pieces.tobytes() == Feed(large, SCENARIO, voom).take(40).tobytes()


def test_seeds_attempts_and_scenarios_have_their_own_draws(study):
    terms = [
        (Settings(), SCENARIO),
        (Settings(seed=1), SCENARIO),
        (Settings(attempt=1, attempts=2), SCENARIO),
        (Settings(), SCENARIO._replace(null="labels-kept")),
    ]
    truths = [
        Stream(family_of(study), s, device.choose()).draw(where, 0, 16)[1] for s, where in terms
    ]
    assert len(np.unique(np.concatenate(truths), axis=0)) == 4 * 16


def test_memory_does_not_grow_with_replicates(study, voom):
    trial = Trial(Stream(family_of(study), Settings(), device.choose(), 16), voom, "matched")

    def held_after(count):
        trial.extend(SCENARIO, count)
        gc.collect()
        arrays = [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
        held = tracemalloc.take_snapshot().filter_traces(arrays).traces
        return np.array([sum(each.size for each in held), len(jax.live_arrays())])

    trial.extend(SCENARIO, 64)
    tracemalloc.start()
    early, late = held_after(512), held_after(4608)
    tracemalloc.stop()
    # One outcome per replicate would take a megabyte, and even one float 32 kB.
    assert (late - early <= [10_000, 0]).all()
    assert len(pickle.dumps(trial.gates[0].check())) < 10_000


def test_the_engine_lowers_for_accelerators(study, monkeypatch):
    stream = Stream(family_of(study), Settings(), device.choose())
    nulls, (draws, effects) = stream.nulls, stream.draw(SCENARIO, 0, stream.batch)
    model, key, indices = model_of(study, 0.05), draws.key[0], np.arange(4)
    result = Result(effects, effects)
    monkeypatch.setattr(device, "on_cpu", lambda: False)

    def engine():
        tests = (each.test for each in built_in().values() if type(each) is DeviceMethod)
        planting = nulls.planted("matched"), True, key, indices
        return [
            fit_effects(jax.numpy.asarray(study.y), model.x, model.pooling, True, True),
            draw_batch.__wrapped__(nulls.source, *planting, "counts", True),
            count_batch.__wrapped__(result, effects, 0.05, "bh"),
            *(run_batch.__wrapped__(test, model, draws) for test in tests),
        ]

    exported = jax.export.export(jax.jit(engine), platforms=["cuda", "tpu"])()
    assert exported.platforms == ("cuda", "tpu")
    assert "xf64>" not in exported.mlir_module()
