"""`segscope transactions`: kafka-transactions, from the files."""

import argparse

from inspector.cli import flags, options, output
from inspector.serialize import pick
from segments import units
from segments.disk.uncached import counting_all
from segments.insight.transactions import TransactionsReport, describe_transactions


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser, many=True)
    parser.add_argument("--topic", help="only this topic")
    parser.add_argument("--partition", type=flags.at_least(0), help="only this partition")
    parser.add_argument("--list", action="store_true", help="the transactional ids that the coordinators know")
    parser.add_argument("--producers", action="store_true", help="every producer that each partition remembers")
    flags.add(parser, "--threads", "--max-read-rate", "--now", "--json")


def run(args: argparse.Namespace) -> int:
    with options.reading(args, "Reading") as progress:
        cluster = options.inventory(args).one_cluster(args.topic)
        report = describe_transactions(
            cluster,
            options.now(args, cluster),
            topic=args.topic,
            partition=args.partition,
            producers=args.producers,
            threads=args.threads,
            on_read=counting_all(progress),
        )
    if args.json:
        lists = pick(report, "transactions", "transactional_ids", "producers")
        output.print_json(report, **{name: rows for name, rows in lists.items() if rows})
        return 0
    if args.list:
        _ids(report)
    if report.producers is not None:
        if args.list:
            print()
        heads = "Topic Partition ProducerId ProducerEpoch TransactionalId LastSequence LastOffset LastTimestamp"
        output.table([*heads.split(), "LatestCoordinatorEpoch", "CurrentTransactionStartOffset"], report.producers)
    elif not args.list:
        _open(report)
    output.caveats(report.incomplete_because, report.notes)
    return 0


def _ids(report: TransactionsReport) -> None:
    heads = "TransactionalId Coordinator ProducerId TransactionState ProducerEpoch TransactionTimeoutMs TopicPartitions"
    output.table(
        heads.split(),
        (
            [
                *(each.transactional_id, each.coordinator, each.producer_id, each.state),
                *(each.producer_epoch, each.timeout_ms, ",".join(each.partitions) or None),
            ]
            for each in report.transactional_ids
        ),
    )


def _open(report: TransactionsReport) -> None:
    if not report.transactions:
        partitions = units.plural(report.partitions_read, "partition")
        output.line(f"No transaction is open in {'' if report.complete else 'what could be read of '}{partitions}.")
        return
    heads = "Topic Partition State TransactionalId ProducerId ProducerEpoch StartOffset LastStableOffset LogEndOffset"
    output.table(
        [*heads.split(), "Age"],
        (
            [
                *(each.topic, each.partition, each.state, each.transactional_id, each.producer_id, each.producer_epoch),
                *(each.first_offset, each.last_stable_offset, each.log_end_offset, units.duration(each.age_ms)),
            ]
            for each in report.transactions
        ),
    )
    for each in report.transactions:
        if each.state != "open":
            output.line("", f"{each.topic}-{each.partition}, offset {each.first_offset}: {each.state}. {each.message}")
        if each.abort_command:
            output.line("To abort it:", f"  {each.abort_command}")
