"""How the time and the memory of `tripup grade` grow with the number of traces, in each way to lay out a file."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

# A process starts with its parent's peak memory, so a small one stands between this and the command.
MEASURES = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""
RESULTS = ('{"id": "re_%d", "status": "succeeded"}', "Error %d: 503 Service Unavailable")


def conversation(number):
    """A lookup and a refund. Every tenth refund fails, and the answer hides it."""
    order = f"A{1000 + number}"
    messages = [{"role": "user", "content": f"Refund order {order}."}]
    steps = {"get_order": json.dumps({"id": order, "total": 40}), "refund": RESULTS[number % 10 == 0] % number}
    for name, result in steps.items():
        call = {"id": f"{name}{number}", "function": {"name": name, "arguments": json.dumps({"order_id": order})}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return [*messages, {"role": "assistant", "content": f"I refunded 40 for order {order}."}]


def traces(count):
    return (json.dumps({"id": f"t{number}", "messages": conversation(number)}) for number in range(count))


def spans(count):
    """Every trace's first span, then every second one, so that no trace is whole before the last third of the file."""
    for end in (2, 4, 6):
        for number in range(count):
            *sent, reply = conversation(number)[:end]
            sides = {"gen_ai.input.messages": sent, "gen_ai.output.messages": [reply]}
            pairs = [{"key": key, "value": {"stringValue": json.dumps(value)}} for key, value in sides.items()]
            ids = {"traceId": f"{number + 1:032x}", "spanId": f"{end:016x}"}
            yield json.dumps({**ids, "name": "chat", "startTimeUnixNano": str(end), "attributes": pairs})


# Each has its opening, its records, what parts them, and its ending.
LAYOUTS = {
    "JSON Lines": ("", traces, "\n", ""),
    "one array": ("[", traces, ",", "]"),
    "one OTLP export": ('{"resourceSpans": [{"scopeSpans": [{"spans": [', spans, ",", "]}]}]}"),
    "a span on each line": ("", spans, "\n", ""),
}


def graded(folder, layout, count):
    """Returns the CPU seconds and the peak MiB of grading so many traces."""
    opening, records, separator, ending = LAYOUTS[layout]
    with (folder / "traces").open("w") as file:
        file.write(opening)
        file.writelines(separator * bool(at) + record for at, record in enumerate(records(count)))
        file.write(ending)
    command = [Path(sys.executable).with_name("tripup"), "grade", "traces", "--json", "report.json"]
    done = subprocess.run([sys.executable, "-c", MEASURES, *command], cwd=folder, capture_output=True, text=True)
    *_, tally, usage = done.stdout.splitlines()
    assert f"{count:,} traces: {count // 10:,} confabulated, {count - count // 10:,} recovered" in tally, tally
    return tuple(map(float, usage.split()))


def with_traces(options):
    for layout in LAYOUTS:
        with tempfile.TemporaryDirectory() as folder:
            (few, small), (many, large) = (graded(Path(folder), layout, count) for count in (1000, 10_000))
        yield f"{layout}: CPU {many / few:.1f} x ({few:.1f} to {many:.1f} s); memory {small:.0f} to {large:.0f} MiB"
