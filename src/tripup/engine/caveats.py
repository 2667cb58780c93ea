"""What a scenario's report must say about its own evidence."""

from tripup.core.calls import Seam, Source
from tripup.core.targets import general, plain
from tripup.engine.scenario import PreparedScenario

_PASSES_NO_SEAM = "passes no seam, so it cannot be contained"


def limits_of(prepared: PreparedScenario) -> list[str]:
    settings, calls = prepared.context.settings, prepared.baseline.calls
    said = []
    if settings.model == "scripted":
        said.append("a script stood in for the model: the verdicts are about the harness, not the model")
    else:
        said.append("the model's replies were replayed wherever the request was the same")
    if settings.live_writes:
        said.append("every trial's writes reached the real service")
    for name in prepared.runner.world_registry.worlds:
        is_used = any(call.source is Source.WORLD for call in calls)
        said.append(
            f"the world {name} stood in for a real service; `tripup fidelity` shows where it is kinder"
            if is_used
            else f"the agent never called the world {name}; check the variable or the origin that it is given for"
        )
    contained = (call for call in calls if call.seam is not Seam.FUNCTION and call.source is not Source.WORLD)
    for target in dict.fromkeys(general(call.target) for call in contained if call.write):
        if settings.live_writes or prepared.runner.policy.declares_write(target):
            continue
        if target.startswith(("http:DELETE ", "http:PUT ", "http:PATCH ")):
            said.append(f"{plain(target)} is a write, and contained")
        else:
            said.append(f'{plain(target)} is taken for a write, and contained; if it only reads: reads = ["{target}"]')
    is_seen = prepared.containment.sees_everything and not prepared.escapes
    for target in dict.fromkeys(call.target for call in calls if call.opaque and (call.write or not is_seen)):
        why = "changed nothing that tripup can see, and its name makes it a write" if is_seen else _PASSES_NO_SEAM
        said.append(f'{plain(target)} {why}; if it only reads: reads = ["{target}"]')
    said += [f"{what} passed no seam, and could not be contained" for what in prepared.baseline.unseen[:10]]
    said += [f"each trial reached {connection} for real, and could not be contained" for connection in prepared.escapes]
    return said + _about_the_sandbox(prepared) + prepared.containment.portable.limits


def _about_the_sandbox(prepared: PreparedScenario) -> list[str]:
    mode, said = prepared.containment.mode, []
    if mode.files == "portable":
        said.append("the portable mode ran: files were put back between trials, and their end state was not judged")
    if mode.network == "proxy-only":
        said.append("only connections that went through the proxy were contained")
    return said
