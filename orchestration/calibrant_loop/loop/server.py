"""The gate as an MCP server, for any outside agent. It can submit, and change nothing else."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from threading import Lock
from typing import Any, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from calibrant.errors import InputError, unknown
from calibrant.report import record
from calibrant.runners.sandbox import require
from calibrant.toolkit.methods import built_in, names_built_in
from calibrant.toolkit.referee import catalogue, manual
from calibrant_loop.agents.prompting import prompt
from calibrant_loop.loop.analysts import Script, briefing
from calibrant_loop.phases.gate import Candidate, Gate, feedback, settings_for, study_for
from calibrant_loop.phases.runtime import Means, runtime_for
from calibrant_loop.runs.driver import Choice, Halt, Pass, Phase
from calibrant_loop.runs.ending import finish
from calibrant_loop.runs.record import started

PATIENCE = 45
"""Seconds that a call waits for a verdict: many clients give up after 60."""
INSTRUCTIONS = (
    "Calibrant measures whether an analysis of one study has the error rate that it claims. Call "
    "`study` first, then `submit`. Report as certified only the table that a CERTIFY names."
)


def _assess(gate: Gate, offer: Script | str) -> dict[str, Any]:
    """One submission, from saving it to the page."""
    run = gate.runtime.run
    gate.require_attempt()

    def referee(now: Pass) -> Choice:
        candidate = Candidate(offer) if isinstance(offer, str) else offer.save(now)
        if error := gate.failure(candidate):
            return Choice("failed", error)
        verdict = gate.submit(now, candidate)
        return Choice("judged", verdict.reason, {"findings": feedback(verdict)})

    scope = f"submission-{len(run.of('pass')) + 1}"
    gate.runtime.drive({"REFEREE": Phase(referee, {"failed": "end", "judged": "end"}, 1)}, scope)
    done, judged = run.events[-1], run.of("verdict")
    standing = (run.of("verdict", verdict="CERTIFY") or judged)[-1:]
    finish(
        run,
        standing[0]["verdict"] if standing else "REVISE",
        (standing[0] if standing else done)["reason"],
        [each["folder"] for each in standing],
        "loop.html",
        {},
        rounds=[[each] for each in run.of("pass")],
    )
    answer = {"reason": done["reason"], "attempts_left": gate.left, "seal": run.seal}
    if done["decision"] == "failed":
        return {"verdict": "DOES NOT RUN", **answer}
    folder = run.folder / done["folder"]
    answer |= {"findings": done["data"]["findings"], "report": str(folder / "report.html")}
    if (verdict := record.read(folder)).verdict == "CERTIFY":
        answer |= {"discoveries": verdict.discoveries, "results": str(folder / record.RESULTS)}
        answer |= {"assumptions": verdict.assumptions}
    return {"verdict": verdict.verdict, **answer}


def server_for(gate: Gate) -> MCPServer:
    server, lock = MCPServer("calibrant", instructions=INSTRUCTIONS, log_level="WARNING"), Lock()
    judge, trials = ThreadPoolExecutor(1), list[Future[dict[str, Any]]]()

    @server.tool()
    def study() -> dict[str, Any]:
        """The study, the promise on trial, how to write a script, and the built-in methods."""
        return {
            "task": prompt("_script", **briefing(gate)),
            "built_in": {
                name: each.identity.description
                for name, each in built_in().items()
                if not each.misfit_to(gate.study.design.asked)
            },
            "attempts_left": gate.left,
        }

    @server.tool()
    def verdict() -> dict[str, Any]:
        """The verdict on the last submission. While that is RUNNING, call this again."""
        if not trials:
            raise ToolError("Nothing has been submitted since the server started.")
        if not wait(trials[-1:], PATIENCE).done:
            return {"verdict": "RUNNING"}
        try:
            return trials[-1].result()
        except (InputError, Halt) as error:
            raise ToolError(str(error)) from error

    @server.tool()
    def submit(
        code: str | None = None,
        language: Literal["python", "r"] = "python",
        description: str = "",
        method: str | None = None,
    ) -> dict[str, Any]:
        """Put a script's `code`, or the name of a built-in `method`, before the referee.

        It spends an attempt, unless it does not run on the real data.
        """
        if (code is None) == (method is None) or (method and not names_built_in(method)):
            raise ToolError("Give either a script's text as `code`, or a built-in as `method`.")
        offer = method or Script(description=description, language=language, code=code or "")
        with lock:
            if trials and not trials[-1].done():
                raise ToolError("The last submission is still running. Call `verdict`.")
            trials.append(judge.submit(_assess, gate, offer))
        return dict(verdict())

    @server.tool()
    def explain(code: str) -> str:
        """What a finding's code means, and how to mend it."""
        if code not in catalogue():
            raise ToolError(str(unknown("finding", code, catalogue())))
        return manual([code])

    return server


def serve(data: Path, samples: Path | None, out: Path, attempts: int, **options: Any) -> None:
    """On standard input and output. A restart continues the run, and wins no attempt back."""
    means = Means.take(options)
    require(means.sandbox)
    settings, fixed = settings_for(options, attempts)
    study, entry = study_for(data, samples, options, settings)
    terms = {"kind": "mcp", "inputs": {"study": entry}, "settings": fixed}
    with runtime_for(started(out, terms, resume=True), means) as runtime:
        server_for(Gate(runtime, study, settings, saving=False)).run()
