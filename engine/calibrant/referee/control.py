"""The negative control: the null itself can be wrong, so a failed gate is not yet a conviction."""

from dataclasses import dataclass

from calibrant.core.gate import TOLERANCE, Gate
from calibrant.referee.stream import Scenario
from calibrant.referee.trial import Trial

_TO_COMPARE = 512
"""Enough replicates for the two rates' bounds to be close to the rates."""
_CHEAPER = 16
"""How many replicates of the reference are worth one more of the method."""


@dataclass(frozen=True)
class Obstacle:
    """A gate that stood in the way of a certificate."""

    gate: Gate[Scenario]
    reference: Gate[Scenario] | None = None
    convicted: bool = False


def _confirm(gate: Gate[Scenario], trial: Trial, reference: Trial) -> Obstacle:
    """A conviction stands if the reference passes on the same draws, or is clearly better."""
    settings, scenario = trial.stream.settings, gate.scenario
    sound = reference.gate(gate.loss, scenario)

    def stands() -> bool:
        return sound.status == "pass" or gate.low > max(TOLERANCE * sound.high, gate.bound)

    most = min(_TO_COMPARE, settings.budget)

    def run_method() -> bool:
        """That helps only if its estimate is already clear of the reference's rate."""
        return gate.estimate > TOLERANCE * sound.high and trial.step(scenario, most)

    def run_reference() -> bool:
        return reference.step(scenario, most if sound.status == "fail" else settings.budget)

    while not stands():
        far_ahead = sound.replicates > _CHEAPER * gate.replicates
        if not ((far_ahead and run_method()) or run_reference() or run_method()):
            break
    return Obstacle(gate, sound, stands())


def first_obstacle(
    gates: list[Gate[Scenario]], trial: Trial, reference: Trial, most: int
) -> Obstacle | None:
    """Run the gates to their end. None if every one passed."""
    # A user's own gate shares its replicates with the others, so may have failed before its turn.
    for gate in (each for each in gates if each in trial.own_gates and each.status == "fail"):
        return Obstacle(gate, convicted=True)
    doubtful = None
    while failed := trial.pursue(gates, most):
        for gate in failed:
            if gate is trial.failures or gate in trial.own_gates:
                return Obstacle(gate, convicted=True)
            obstacle = _confirm(gate, trial, reference)
            if obstacle.convicted:
                return obstacle
            doubtful = doubtful or obstacle
    # A gate can also have failed while another was being confirmed.
    unpassed = [gate for gate in gates if gate.status != "pass"]
    if doubtful or not unpassed:
        return doubtful
    return Obstacle(max(unpassed, key=lambda gate: gate.high / gate.bound))
