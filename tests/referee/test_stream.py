import gc
import os
import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pytest

import calibrant
from calibrant import device
from calibrant.claims.outcome import OUTCOME, count_batch
from calibrant.core.cache import ReplicateCache
from calibrant.core.replicates import Driver
from calibrant.errors import InputError
from calibrant.methods import built_in, custom
from calibrant.methods.batched import DeviceMethod, model_of, run_batch
from calibrant.methods.protocol import Result, Runner
from calibrant.nulls import family_of
from calibrant.nulls.mirror import draw_mirrored
from calibrant.nulls.subtract import draw_subtracted
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario, Stream
from calibrant.referee.trial import Trial
from calibrant.study import Design, load
from tests.support import check, small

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
    reader = tiny.reader(SCENARIO, voom)
    in_pieces = np.concatenate([reader.take(count) for count in (1, 7, 32)])
    assert in_pieces.tobytes() == large.reader(SCENARIO, voom).take(40).tobytes()


def test_reading_ahead_changes_no_outcome_and_draws_nothing_twice(
    study, voom, tmp_path, monkeypatch
):
    stream = Stream(family_of(study), Settings(), device.choose(), 16)
    expected, drawn, draw = stream.reader(SCENARIO, voom).take(200), [], stream.draw
    monkeypatch.setattr(Driver, "lead", 32)  # as on an accelerator
    stream.draw = lambda scenario, start, count: drawn.append(start) or draw(scenario, start, count)

    def run(counts):
        drawn.clear()
        reader = stream.reader(
            SCENARIO, voom, ReplicateCache(tmp_path, "terms", OUTCOME), read_ahead=True
        )
        outcomes = np.concatenate([reader.take(count) for count in counts])
        assert outcomes.tobytes() == expected[: sum(counts)].tobytes()
        if reader._coming:
            reader._coming.result()
        return sorted(drawn)

    assert run([2]) == [0]
    starts = run([8] * 12)
    assert starts == list(range(16, starts[-1] + 1, 16)) and 96 <= starts[-1] < 96 + 2 * 32
    assert run([8] * 10) == []
    starts = run([90, 3, 7, 100])
    assert starts == list(range(starts[0], starts[-1] + 1, 16)) and starts[0] >= 96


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
    assert len(pickle.dumps(trial.checks()[0])) < 10_000


def test_the_engine_lowers_for_accelerators(study, monkeypatch):
    stream = Stream(family_of(study), Settings(), device.choose())
    nulls, (draws, effects) = stream.nulls, stream.draw(SCENARIO, 0, stream.driver.batch)
    model, key, indices = model_of(study, 0.05), draws.key[0], np.arange(4)
    result, (data, sheet) = Result(effects, effects), small()
    sheet = sheet.assign(days=np.arange(12) * 7.5 + 3, died=np.arange(12) % 4 > 0)
    survival = model_of(load(data, sheet, Design("days", event="died")), 0.05)
    models = {"": model, "event": survival}
    monkeypatch.setattr(device, "on_cpu", lambda: False)

    def engine():
        methods = [each for each in built_in().values() if type(each) is DeviceMethod]
        tests = [(each.test, models[each.needs]) for each in methods if each.needs in models]
        planted, which = nulls.planted("matched"), (1.0, key, indices, "counts")
        return [
            draw_subtracted.__wrapped__(nulls.source, nulls.output, planted, *which, True),
            draw_mirrored.__wrapped__(nulls._mirror, nulls.output, planted, *which),
            count_batch.__wrapped__(result, effects, 0.05, "bh"),
            *(run_batch.__wrapped__(test, model, draws) for test, model in tests),
        ]

    exported = jax.export.export(jax.jit(engine), platforms=["cuda", "tpu"])()
    assert exported.platforms == ("cuda", "tpu")
    assert "xf64>" not in exported.mlir_module()


@dataclass
class Cramped:
    """Runs out of memory in earnest on a batch of more than `room`."""

    inner: Runner
    room: int
    workers: None = None

    def __call__(self, draws):
        if len(draws.x) > self.room:
            jax.numpy.zeros((2**30, 2**20), np.uint8).block_until_ready()
        return self.inner(draws)


def test_running_out_of_memory_halves_the_batch_and_changes_nothing(study, voom):
    roomy, cramped = (Stream(family_of(study), Settings(), device.choose(), n) for n in (16, 32))
    reader = cramped.reader(SCENARIO, runner := Cramped(voom, 32))
    early = reader.take(40)
    runner.room = 16
    outcomes = np.concatenate([early, reader.take(200)])
    assert cramped.driver.batch == 16
    assert outcomes.tobytes() == roomy.reader(SCENARIO, voom).take(240).tobytes()


def test_a_check_that_runs_out_of_memory_gives_the_same_verdict(monkeypatch):
    expected, plain = check("t"), DeviceMethod.runner
    monkeypatch.setattr(DeviceMethod, "runner", lambda *terms: Cramped(plain(*terms), 16))
    assert check("t", batch_size=32).checks == expected.checks
    with pytest.raises(InputError, match="One replicate of this study does not fit"):
        device.halved(1, MemoryError())
    with pytest.raises(ValueError, match="another matter"):
        device.halved(16, ValueError("another matter"))


ON_TWO = """
import pickle, sys, weakref
import calibrant, jax, numpy as np
from calibrant import device
from calibrant.referee import stream
from tests.support import check, small

used, score = set(), stream.score_by_part
stream.score_by_part = lambda of, run, *a, **k: (
    used.update(run.result.log_p.devices()) or score(of, run, *a, **k)
)
verdict = check("t", device="cpu")

first, second = jax.devices()
array = jax.device_put(np.arange(3), first)
with jax.default_device(second):
    copy = device.resident(array)
    assert copy.devices() == {second} and device.resident([array])[0] is copy
copy = weakref.ref(copy)
del array
assert copy() is None

# The study is not copied anew for each batch, which would be an implicit transfer.
jax.config.update("jax_transfer_guard_device_to_device", "disallow")
assert check("t", device="cpu").checks == verdict.checks
table = calibrant.permute(*small(sizes=(9, 9), kind="continuous"), test="condition").table
pickle.dump((len(used), verdict.device, verdict.verdict, verdict.checks, table), sys.stdout.buffer)
"""


def test_several_devices_share_the_work_and_give_the_results_of_one():
    flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count=2"
    environment = os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}
    command, root = [sys.executable, "-c", ON_TWO], Path(__file__).parents[2]
    used, named, *found, table = pickle.loads(
        subprocess.check_output(command, env=environment, cwd=root)
    )
    alone, cohort = check("t", device="cpu"), small(sizes=(9, 9), kind="continuous")
    assert used == 2 and "2 devices" in named
    assert found == [alone.verdict, alone.checks]
    assert table.equals(calibrant.permute(*cohort, test="condition", device="cpu").table)


def test_a_function_that_calls_lapack_runs_one_batch_at_a_time(study):
    def solving(y, design, key):
        return jax.numpy.linalg.solve(y[:, :4].reshape(-1, 2, 2), y[:, :2, None])[:, 0, 0]

    for function, alone in ((solving, True), (lambda y, design, key: y[:, 0], False)):
        method = calibrant.jax_method(function)
        with jax.default_device(device.choose("cpu")), method.prepare(study, 0.05) as runner:
            assert isinstance(runner, custom._InTurn) == alone
