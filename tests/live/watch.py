"""Segscope's pages and commands, used over and over on the directory of a broker that runs Load.java."""

import json
import re
from collections import Counter
from pathlib import Path
from urllib.parse import urljoin

from segments.disk.inventory import LogDir
from tests.support.crawl import fetch, kind_of

SECTIONS = (
    "/",
    "/doctor",
    "/groups",
    "/transactions",
    "/history",
    "/retention",
    "/capacity",
    "/search?topic=compacted",
    "/metrics",
)
PARTITIONS = ("kept-0", "expiring-0", "compacted-0", "txn-0", "__consumer_offsets-0", "__cluster_metadata-0")
SHOW_THE_BROKER = ("overview", "log-dir", "partition")
# A file went before its folder was listed, or between that and its opening.
REMOVED = re.compile("may have removed it|is gone. A running broker deletes")
# Pages that read nothing of the broker's, and the JSON of forms that are still empty.
ELSEWHERE = re.compile(r"/(?:static|lab|placement|glossary)|/api/v1/(?:search|doctor/explain)(?:\?cluster=[^&]*)?$")


class Watch:
    """Uses Segscope on a broker's directory, and notes each thing that goes wrong."""

    def __init__(self, segscope, client, broker):
        self.segscope, self.client = segscope, client
        self.path, self.folder = broker.properties, broker.log_dirs[0]
        self.faults, self.done, self.kinds = [], Counter(), Counter()
        client.raise_request_exception = False

    def expect(self, condition, fault):
        if not condition:
            self.faults.append(fault)

    def pages(self, turn):
        """One trip from each starting point. It follows links at once, before retention takes what they lead to."""
        log_dir = f"/dirs/{LogDir(self.folder).id}"
        folders = [f"{log_dir}/partitions/{name}" for name in PARTITIONS]
        for url in (*SECTIONS, log_dir, *folders):
            is_fragment = False
            if url in folders:
                self.findings("the server", self.client.post("/api/v1/check", {"full": turn % 2}).json())
            for _ in range(6 if url in folders else 2):
                if not (links := self.visit(url, is_fragment)):
                    break
                url, is_fragment = min(links, key=lambda link: (self.kinds[kind_of(link[0])], -link[0].count("/")))

    def visit(self, url, is_fragment):
        """Judge one page, and return its links."""
        response, visit = fetch(self.client, url, **({"HTTP_HX_REQUEST": "true"} if is_fragment else {}))
        self.kinds[kind_of(url)] += 1
        self.done["pages"] += 1
        if visit.status == 404 and REMOVED.search(visit.text):
            self.done["pages of removed files"] += 1
            return []
        self.expect(visit.status < 400, f"{url}: {visit.status} {words_of(visit.text)[-300:]}")
        for alarm in re.finditer(r'class="(?:badge|notice|verdict) error"(?=(.{0,600}))', visit.text, re.DOTALL):
            words = words_of(alarm[1])
            # It is true of a lone node that its stop is an outage.
            self.expect(re.match(r"\W*Not safe to restart broker 1 Its stop would harm", words), f"{url}: {words}")
        if visit.route in SHOW_THE_BROKER and visit.status == 200 and not is_fragment:
            self.done[visit.route] += 1
            self.expect('class="badge live"' in visit.text, f"{url} does not show that the broker runs")
        links = [(response["Location"], False)] if visit.status == 302 else []
        for name in ("href", "data-zoom", "hx-get") if visit.markup else ():
            links += ((link, name == "hx-get") for link in visit.markup.values(name))
        links = [(urljoin(url, link).partition("#")[0], fragment) for link, fragment in links]
        return [link for link in links if link[0].startswith("/") and not ELSEWHERE.match(link[0])]

    def commands(self, turn):
        flags = ((), ("--deep",), ("--assume-crash",))[turn % 3]
        self.findings(f"check {flags}", json.loads(self.run("check", self.path, "--json", "--strict", *flags)))
        self.read(("expiring", "compacted", "txn")[turn % 3])
        self.dump(("compacted-0", "txn-0", "expiring-0")[turn % 3])

    def run(self, *arguments):
        result = self.segscope(*arguments)
        self.done[arguments[0]] += 1
        complaints = [line for line in result.stderr.splitlines() if not line.startswith("note:") or "damage" in line]
        self.expect(not result.returncode and not complaints, f"{arguments}: {result.returncode} {result.stderr}")
        return result.stdout

    def findings(self, source, result):
        if "job" in result:  # still running
            return
        self.done["verdicts"] += 1
        alarms = [each for each in result.get("findings", ()) if each["severity"] != "note"]
        self.expect(result.get("complete") and not alarms, f"{source}: {alarms or result}")
        for forecast in result.get("restart", ()):
            self.expect(forecast["outcome"] == "starts", f"{source}: {forecast['summary']}")

    def read(self, topic):
        last = {}
        for line in self.run("read", self.path, "--topic", topic, "--from-beginning", "--format=jsonl").splitlines():
            record = json.loads(line)
            self.done["records"] += 1
            self.expect(not (record["value"] or "").replace(record["key"], ""), f"{topic}: a wrong value in {line}")
            self.expect(record["offset"] > last.get(record["partition"], -1), f"{topic}: out of order at {line}")
            last[record["partition"]] = record["offset"]

    def dump(self, partition):
        files = sorted((self.folder / partition).glob("*.log"))[-2:]
        result = self.segscope("dump", "--files", ",".join(map(str, files)), "--deep-iteration")
        self.done["dump"] += 1
        self.done["batches"] += result.stdout.count("isvalid: true")
        self.expect("isvalid: false" not in result.stdout, f"dump: an invalid batch in {files}")
        self.expect(not result.returncode or not all(map(Path.exists, files)), f"dump {files}: {result.stderr}")


def words_of(markup):
    return " ".join(re.sub(r"<[^>]*>", " ", markup.partition("</main>")[0]).split())
