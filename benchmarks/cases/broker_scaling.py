"""Commands on each shape of broker, beside themselves on ten times that shape."""

from collections.abc import Iterator

from benchmarks.brokers import broker
from benchmarks.harness import Bench, Row, run_once, segscope

COMMANDS = {
    "partitions": ("check", "retention --dry-run", "capacity"),
    "metadata": ("check", "metadata"),
    "groups": ("groups",),
    "transactions": ("transactions",),
    "damage": ("check", "repair"),
}
AT_MOST = 12  # ten times, and what sorting and a fuller memory add


def run(bench: Bench) -> Iterator[Row]:
    for shape, commands in COMMANDS.items():
        usual, large = broker(bench, shape), broker(bench, shape, 10)
        for command in commands:
            # Exit 1 is a result: damage, or a transaction that hangs.
            tenth, ours = (
                run_once(segscope(*command.split(), each.path, before=each.warm, exit_codes=(0, 1)))
                for each in (usual, large)
            )
            yield Row(f"CPU time of `{command}`, {large.words}", ours.on_cpu, "a tenth", tenth.on_cpu, at_most=AT_MOST)
