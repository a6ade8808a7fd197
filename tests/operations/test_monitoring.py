import contextlib
import json
import os
import re
import signal
import socket
import urllib.request
from pathlib import Path

import grpc
import pytest
from daemons import ROOT, eventually
from services import STFD, chain, run, tool

MONITORING = ROOT / "packaging/monitoring"


@pytest.fixture
def address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def scrape(address):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/metrics", timeout=10) as answer:
        return answer.read().decode()


def total(text, name, label=""):
    lines = re.findall(rf"^stfd_{name}(\{{.*\}})? (\S+)$", text, re.M)
    return sum(float(value) for labels, value in lines if label in labels)


@pytest.fixture
def used(start, address):
    service = start("--metrics-address", address)
    with service.connect(name='evil"} 1\n') as c:
        step = c.prepare(chain(c.zeros(4), 1, "evil"))
        for _ in range(5):
            step.launch().wait()
    eventually(lambda: total(scrape(address), "launches_total") == 5)
    return service


def test_metrics_pass_promtool_and_hold_no_clients_text(used, address):
    text = scrape(address)
    assert total(text, "launches_total", 'outcome="hit"') == 4
    assert total(text, "user_launches_total", f'uid="{os.geteuid()}"') == 5
    assert total(text, "cache_misses_total", 'reason="first_seen"') == 1
    assert total(text, "cache_entries") == 1
    assert "evil" not in text
    run(tool("promtool"), "check", "metrics", input=text)


def test_a_scrape_needs_no_engine_and_counters_outlive_one(used, address):
    os.kill(used.engine()["pid"], signal.SIGSTOP)
    assert total(scrape(address), "launches_total") == 5
    used.kill_engine()
    text = scrape(address)
    assert (total(text, "launches_total"), total(text, "engine_restarts_total")) == (5, 1)


def test_alerts_and_dashboard_use_only_what_is_served(used, address, folder):
    text, alerts = scrape(address), (MONITORING / "alerts.yml").read_text()
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    sources = "\n".join([alerts, *queries, str(dashboard["templating"])])
    served = set(re.findall(r"^# TYPE (stfd_\w+)", text, re.M))
    assert len(named := set(re.findall(r"stfd_\w+", sources))) > 10
    assert named <= served
    for label, values in re.findall(r'(outcome|reason)=~?"([\w|]+)"', sources):
        assert all(f'{label}="{value}"' in text for value in values.split("|"))
    if (manual := ROOT / "docs/operations.md").exists():
        assert served == set(re.findall(r"`(stfd_[a-z_]+)`", manual.read_text()))

    rules = [{"record": "r", "expr": query.replace("$__rate_interval", "5m")} for query in queries]
    (folder / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    run(tool("promtool"), "check", "rules", MONITORING / "alerts.yml", folder / "rules.yml")


def test_a_taken_port_stops_the_start(used, address, folder):
    flags = ["--socket", folder / "other", "--backend", "host", "--metrics-address", address]
    assert "cannot serve metrics" in run(STFD, *flags, status=1)


def test_no_port_is_open_unless_an_address_is_set(start, address, root):
    def listens_on_tcp(service):
        service.ask("status")
        links = set()
        for fd in Path(f"/proc/{service.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.add(os.readlink(fd))
        service_sockets = {f"socket:[{line.split()[9]}]" for line in open("/proc/net/tcp")}  # noqa: SIM115
        service.stop()
        return bool(links & service_sockets)

    assert listens_on_tcp(start("--metrics-address", address))
    assert not listens_on_tcp(start())


def test_grpcurl_finds_the_services_and_their_health(start):
    service = start()

    def grpcurl(*words, data="{}"):
        flags = ["-plaintext", "-authority=stfd", "-d", data]
        return run(tool("grpcurl"), *flags, f"unix://{service.socket}", *words)

    def health(name):
        answer = grpcurl("grpc.health.v1.Health/Check", data=json.dumps({"service": name}))
        return json.loads(answer)["status"]

    services = {"grpc.health.v1.Health", "stfd.v1.AdminService", "stfd.v1.RuntimeService"}
    assert services <= set(grpcurl("list").split())
    assert "rpc ExplainCache" in grpcurl("describe", "stfd.v1.AdminService")
    assert json.loads(grpcurl("stfd.v1.AdminService/GetStatus"))["pid"] == service.process.pid
    assert health("") == health("stfd.v1.RuntimeService") == "SERVING"
    service.ctl("drain")
    assert health("") == health("stfd.v1.RuntimeService") == "NOT_SERVING"
    assert health("stfd.v1.AdminService") == "SERVING"
    service.ctl("drain", "--undo")
    assert health("") == "SERVING"


def test_the_log_as_json_has_an_object_on_each_line(start):
    service = start("--log-format", "json", "--log-level", "debug")
    service.connect(name='a"\nb').close()
    service.kill_engine()
    service.stop()
    records = [json.loads(line) for line in service.log().splitlines()]
    assert {record["level"] for record in records} >= {"debug", "info", "error"}


def test_the_journal_gets_priorities_and_no_times(start, folder):
    (folder / "log").touch()
    stream = (folder / "log").stat()
    service = start(env={"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"})
    service.connect().close()
    service.kill_engine()
    assert service.log().startswith("<6>stfd ")
    assert "\n<3>the engine of user" in service.log()


def test_reflection_refuses_a_large_request_unread_and_knows_no_other_method(start):
    with grpc.insecure_channel(
        f"unix:{start().socket}", [("grpc.default_authority", "stfd")]
    ) as channel:
        for version, request, code in [
            ("v1", b"\x7b\x78\x00\x7c" * 2000, grpc.StatusCode.RESOURCE_EXHAUSTED),
            ("v1alpha", b"\xff", grpc.StatusCode.INTERNAL),
            ("v9", b"", grpc.StatusCode.UNIMPLEMENTED),
        ]:
            method = f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
            with pytest.raises(grpc.RpcError) as refusal:
                list(channel.stream_stream(method)(iter([request])))
            assert refusal.value.code() == code
