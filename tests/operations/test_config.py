import re
import signal

import pytest
import stfd
from daemons import ROOT, eventually
from services import STFD, chain, run

SHIPPED = ROOT / "packaging/stfd.toml"


@pytest.fixture
def config(folder):
    return folder / "stfd.toml"


def reload(service, config, text):
    config.write_text(text)
    seen = len(re.findall("reloaded|old settings", service.log()))
    service.process.send_signal(signal.SIGHUP)
    eventually(lambda: len(re.findall("reloaded|old settings", service.log())) > seen)


def budget(service):
    return service.ask("cache", "stats")["by_device"][0]["budget_bytes"]


def test_the_shipped_config_is_valid_also_with_every_example_in_force(config):
    assert "valid" in run(STFD, "--check-config", SHIPPED)
    text = re.sub(r"^#(?=[a-z])", "", SHIPPED.read_text(), flags=re.M)
    assert text.count("\n#") < SHIPPED.read_text().count("\n#") - 20
    config.write_text(text.replace('"adm"', "4"))
    assert "valid" in run(STFD, "--config", config, "--check-config")


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ('cache-size = "512MiB"', 512 << 20),
        ("cache_size = '2 GB'", 2 * 10**9),
        ('\ufeffversion = 1\r\ncache-size = "1.5 gib" # Plenty.\r\n', 3 << 29),
        ("cache-size = 1_000_000", 10**6),
    ],
)
def test_sizes_are_read_as_people_type_them(start, config, text, size):
    config.write_bytes(text.encode())
    assert budget(start("--config", config, backend="host")) == size


def test_a_flag_goes_before_its_key_and_a_key_before_the_environment(start, config):
    config.write_text('cache-size = "1GiB"\ndevices = [0, 1]\nhost-compiler = "/no/such/c++"')
    service = start("--config", config, "--cache-size", "3MiB", backend="host", env={"CXX": "c++"})
    assert budget(service) == 3 << 20
    assert len(service.ask("status")["devices"]) == 2
    assert "/no/such/c++" in service.ctl("doctor", status=1)


@pytest.mark.parametrize("mode", ['"0604"', "0o604", "604"])
def test_a_mode_is_octal_however_it_is_written(start, config, mode):
    config.write_text(f"socket-mode = {mode}")
    service = start("--config", config, backend="host")
    assert service.socket.stat().st_mode & 0o777 == 0o604


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('\n\ncache-sise = "1G"', ':3: there is no key "cache-sise"; the nearest is "cache-size"'),
        ('cache-size = "1G"\ncache_size = "2G"', ":2: cache-size is set twice"),
        ('\npoll-time = "soon"', ':2: poll-time: cannot read "soon"; write it like 2ms'),
        ("cache-size = 512MiB", ":1: .*needs quotes"),
        ('cache-size = ["1G"]', ":1: cache-size: give a number, or a text in quotes"),
        ('peer-copies = "no"', ":1: peer-copies: give true or false"),
        ('cache-policy = "often"', ":1: cache-policy: often not in"),
        ('[cache]\nsize = "1G"', ":1: .*settings stand in no section"),
        ("trust-domain = [1000, 1001]", r"such as \[\[1000, 1001\]\]"),
        ('trust-domain = ["1000", "1001"]', "give a list of users for each domain"),
        ("cache-size = 0.5", 'cannot read "0.5"'),
        ("quota = { modles = 3 }", 'there is no quota "modles"'),
        ('metrics-address = "9464"', "write it like 127.0.0.1:9464"),
        ('config = "other.toml"', 'there is no key "config"'),
        ("version = 2\nnew-key = 1", ":1: this release reads only version = 1"),
    ],
)
def test_a_mistake_is_named_with_its_line(config, text, message):
    config.write_text(text)
    assert re.search(message, run(STFD, "--check-config", config, status=2))


def test_a_file_that_is_none_is_refused(folder, config):
    assert "No such file" in run(STFD, "--config", config, status=2)
    assert "is a folder" in run(STFD, "--config", folder, status=2)
    assert "limit" in run(STFD, "--config", "/dev/zero", status=2)
    config.write_text("version = 1", encoding="utf-16")
    assert "save it as UTF-8" in run(STFD, "--config", config, status=2)


def test_a_reload_reaches_a_running_engine_and_new_sessions(start, config):
    config.write_text("")
    service = start("--config", config)
    with service.connect() as c:
        g = chain(c.zeros(4), 1)
        assert c.submit(g).wait().cache == "instantiated"
        reload(
            service, config, 'cache-policy = "never"\ncache-size = "1GiB"\n[quota]\nprograms = 1'
        )
        assert budget(service) == 1 << 30
        assert c.submit(g).wait().reason == "policy"
        with service.connect() as other, pytest.raises(stfd.QuotaExceededError):
            other.prepare(chain(other.zeros(4), 2))
        reload(service, config, "")
        assert budget(service) == 512 << 20
        assert c.submit(g).wait().cache == "hit"


def test_a_bad_reload_keeps_all_the_old_settings(start, config):
    config.write_text('cache-size = "1GiB"')
    service = start("--config", config, backend="host")
    reload(service, config, 'cache-size = "2GiB"\npol-time = "1ms"')
    assert budget(service) == 1 << 30
    assert 'the nearest is "poll-time"' in service.ask("status")["config_error"]
    assert "the last reload was refused" in service.ctl("doctor")
    reload(service, config, 'cache-size = "2GiB"')
    assert budget(service) == 2 << 30
    assert service.ask("status")["config_error"] == ""


def test_a_reload_names_what_needs_a_restart_and_leaves_a_resize_alone(start, config):
    config.write_text("")
    service = start("--config", config, backend="host")
    service.ctl("cache", "resize", "7MiB")
    reload(service, config, "devices = [0, 1]\npeer-copies = false")
    status = service.ask("status")
    assert status["restart_settings"] == ["devices", "peer-copies"]
    assert len(status["devices"]) == 1
    assert budget(service) == 7 << 20
