"""Real promtool, Prometheus and nginx, with the configuration that the manual shows."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
import yaml

from inspector.views.metrics import METRICS
from tests.support.browser import settle
from tests.support.checkout import ROOT
from tests.support.oracle.broker import free_port
from tests.support.partitions import Log, flip
from tests.support.servers import documented, eventually, fetch, program

RULES = ROOT / "monitoring" / "alerts.yml"
RULE_TESTS = Path(__file__).with_name("alerts_test.yml")
PROXY = "segscope.example.com"
TOKEN = "a-long-enough-token"


@pytest.fixture
def broker(live, tmp_path):
    """`broker(1)` serves a log dir with one damaged batch, as the manual says, but on loopback."""

    def start(number):
        log = Log(tmp_path / f"logs-{number}", f"topic{number}-0")
        flip(log.path, log.fill(5)[2] + 70)
        (tmp_path / "token").write_text(f"{TOKEN}\n")
        flags = ["--token-file", tmp_path / "token", "--url-prefix", f"/broker-{number}", "--allowed-host", PROXY]
        return urlsplit(live(log.folder.parent, *flags, "--check-every", "6h").url).netloc

    return start


def test_promtool_passes_the_rules():
    for command in (["check", "rules", RULES], ["test", "rules", RULE_TESTS]):
        result = subprocess.run([program("promtool"), *command], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_is_tested_and_documented_and_uses_real_metrics():
    rules = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
    cases = [case for test in yaml.safe_load(RULE_TESTS.read_text())["tests"] for case in test["alert_rule_test"]]
    assert {rule["alert"] for rule in rules} == {case["alertname"] for case in cases if case["exp_alerts"]}
    assert {name for rule in rules for name in re.findall(r"segscope_(\w+)", rule["expr"])} <= METRICS.keys()
    manual = (ROOT / "docs" / "metrics.md").read_text()
    assert [name for name in (*METRICS, *(rule["alert"] for rule in rules)) if f"`{name}`" not in manual] == []


def test_prometheus_scrapes_with_the_token_and_raises_the_alarm(broker, daemon, tmp_path):
    prometheus, target, address = program("prometheus"), broker(1), f"127.0.0.1:{free_port()}"
    config = yaml.safe_load(documented("yaml"))
    (job,) = config["scrape_configs"]
    (static,) = job["static_configs"]
    static["targets"], job["authorization"]["credentials_file"] = [target], str(tmp_path / "token")
    config["scrape_configs"].append({"job_name": "no-token", "static_configs": [static]})
    config["global"] = {"scrape_interval": "2s", "evaluation_interval": "1s"}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(RULES, tmp_path)
    files = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/series"]
    daemon(prometheus, *files, f"--web.listen-address={address}")

    def values(query):
        status, _, body = fetch(f"http://{address}/api/v1/query?{urlencode({'query': query})}")
        return [float(each["value"][1]) for each in json.loads(body)["data"]["result"]] if status == 200 else []

    size = next((tmp_path / "logs-1").glob("*/*.log")).stat().st_size
    assert eventually(lambda: values('max_over_time(segscope_topic_bytes{topic="topic1"}[5m])')) == [size]
    assert eventually(lambda: values('ALERTS{alertname="KafkaLogDamaged",alertstate="firing"}')) == [1]
    assert eventually(lambda: values('max_over_time(up{job="no-token"}[5m])')) == [0]


@pytest.mark.full
@pytest.mark.browser
def test_two_brokers_behind_nginx(broker, daemon, page, tmp_path):
    nginx, port = program("nginx"), free_port()
    locations = re.sub(r"10\.0\.0\.(\d):8000", lambda match: broker(match[1]), documented("nginx"))
    assert re.findall(r"proxy_pass http://([^:]+)", locations) == ["127.0.0.1"] * 2
    spools = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {spools} server {{ listen 127.0.0.1:{port};\n{locations} }} }}"
    )
    daemon(nginx, "-p", tmp_path, "-c", tmp_path / "nginx.conf", "-e", "stderr")
    front, bearer = f"http://127.0.0.1:{port}", {"Host": PROXY, "Authorization": f"Bearer {TOKEN}"}
    assert eventually(lambda: fetch(f"{front}/broker-1/metrics", Host=PROXY)[0]) == 401
    for number in (1, 2):
        eventually(lambda n=number: f'topic="topic{n}"' in fetch(f"{front}/broker-{n}/metrics", **bearer)[2])
    assert '"value": "v14"' in fetch(f"{front}/broker-2/search/export?topic=topic2", **bearer)[2]

    page.goto(f"{front}/broker-1/?token={TOKEN}")
    settle(page)
    page.goto(f"{front}/broker-1/search?topic=topic1")
    page.get_by_role("link", name="Show the bytes").click()
    page.wait_for_url(re.compile(r"/broker-1/.*\.log"))
    settle(page)
    targets = page.eval_on_selector_all("[href^='/']", "all => all.map(each => each.getAttribute('href'))")
    assert targets and all(target.startswith("/broker-1/") for target in targets)
    assert page.request.get(f"{front}/broker-2/").status == 401

    # A form, as a browser sends it to a proxy that ends TLS.
    cookies = {each["name"]: each["value"] for each in page.context.cookies()}
    (csrf,) = (value for name, value in cookies.items() if "csrf" in name)
    headers = {"Host": PROXY, "Origin": f"https://{PROXY}", "Cookie": "; ".join(map("=".join, cookies.items()))}
    cancel = f"{front}/broker-1/api/v1/jobs/1/cancel"
    assert fetch(cancel, b"", **headers)[0] == 403
    assert fetch(cancel, b"", **headers, **{"X-CSRFToken": csrf})[0] == 200
