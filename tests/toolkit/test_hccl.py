"""libhccl, within a process, between processes, and between network namespaces that stand for hosts."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from aclnn.core.status import AclnnError
from aclnn.device.collectives.rank_table import read_table

RANKS = Path(__file__).parent / "programs" / "ranks.py"


def table(*servers):
    """Each is its fields and its ranks. A rank has the card of its own number."""
    listed = [
        fields | {"device": [{"device_id": str(rank), "rank_id": str(rank)} for rank in ranks]}
        for fields, ranks in servers
    ]
    return {"status": "completed", "version": "1.0", "server_count": str(len(listed)), "server_list": listed}


@contextmanager
def job(kit, folder, scenarios, settings, prefixes=None):
    """One rank for each of `settings`. When the block ends, what it gave has each rank's lines and its stderr."""
    common = {"LD_LIBRARY_PATH": f"{kit.root}/lib64", "ACLNN_CACHE_DIR": os.environ["ACLNN_CACHE_DIR"]}
    common |= {"SIZE": str(len(settings)), "LOCAL_WORLD_SIZE": str(len(settings)), "OMP_NUM_THREADS": "1"}
    ranks, printed = [], []
    with ExitStack() as ending:
        for rank, own in enumerate(settings):
            command = [*(prefixes[rank] if prefixes else ()), sys.executable, RANKS, folder, *scenarios.split()]
            with open(folder / f"{rank}.out", "w") as out, open(folder / f"{rank}.err", "w") as err:
                ranks.append(subprocess.Popen(command, env=common | own | {"RANK": str(rank)}, stdout=out, stderr=err))
            ending.callback(ranks[-1].wait), ending.callback(ranks[-1].kill)
        yield printed
        deadline = time.monotonic() + 300
        while any(each.poll() is None for each in ranks) and time.monotonic() < deadline:
            if any(each.poll() == 1 for each in ranks):
                break
            time.sleep(0.1)
    printed += [[(folder / f"{rank}.{kind}").read_text() for kind in ("out", "err")] for rank in range(len(ranks))]
    assert not any("Traceback" in errors for _, errors in printed), "\n".join(errors for _, errors in printed)


def test_values_mistakes_and_a_death_among_three_ranks(kit, tmp_path):
    (tmp_path / "table.json").write_text(json.dumps(table(({"server_id": "node"}, range(3)))))
    scenarios = "reductions movements pairs parts two_streams graph table disagreements stray deadlock slowness "
    scenarios += "time_limit departure refused_joins listeners"
    with job(kit, tmp_path, f"{scenarios} death", [{}] * 3) as printed:
        pass
    lines = scenarios.replace("listeners", "127.0.0.1 listeners").split()
    assert [out.split() for out, _ in printed] == [[*lines, "death"], lines, [*lines, "death"]]
    assert printed[0][1] == printed[2][1] == "" and "out-of-bounds in HcclBroadcast" in printed[1][1]


def test_one_thread_drives_two_devices(kit):
    assert kit.output(kit.program("collectives.c"), "one_thread") == "passed\n"


def test_refusals(kit):
    assert kit.output(kit.program("collectives.c"), "refusals", ACLNN_SOC="910b", ACLNN_SANITIZE="0") == "passed\n"


def test_the_sanitizer_sees_a_collective(kit):
    done = kit.run(kit.program("collectives.c"), "race")
    assert done.stdout == "passed\n" and "stream-race in aclrtMemsetAsync" in done.stderr
    assert "HcclAllReduce" in done.stderr


@pytest.fixture
def hosts():
    """The commands that enter each of two namespaces, which a cable joins: 10.9.0.1 and .2, both on wire0."""
    names = [f"aclnn-{os.getpid()}-{host}" for host in (1, 2)]

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True, capture_output=True)

    with ExitStack() as cleanup:
        try:
            for name in names:
                ip(f"netns add {name}")
                cleanup.callback(ip, f"netns delete {name}")
            ip(f"-n {names[0]} link add wire0 type veth peer name wire0 netns {names[1]}")
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("it needs iproute2, and the right to make network namespaces")
        for host, name in enumerate(names, 1):
            for words in f"address add 10.9.0.{host}/24 dev wire0", "link set wire0 up", "link set lo up":
                ip(f"-n {name} {words}")
        yield [["env", f"PATH={os.environ['PATH']}", "ip", "netns", "exec", name] for name in names]


def test_two_hosts_and_a_cut_cable(kit, tmp_path, hosts):
    servers = ({"server_id": "a", "host_ip": "10.9.0.1"}, [0]), ({"server_id": "b"}, [1])
    (tmp_path / "table.json").write_text(json.dumps(table(*servers)))
    settings = [{"MASTER_ADDR": "10.9.0.1"}, {"HCCL_SOCKET_IFNAME": "^lo"}]
    with job(kit, tmp_path, "movements pairs table listeners cut_off", settings, hosts) as printed:
        deadline = time.monotonic() + 200
        while len([*tmp_path.glob("ready*")]) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)
        subprocess.run([*hosts[0], "ip", "link", "set", "wire0", "down"], check=True)
        (tmp_path / "cut").touch()
    assert [out.split() for out, _ in printed] == [
        ["movements", "pairs", "table", f"10.9.0.{host}", "listeners", "cut_off"] for host in (1, 2)
    ]


@pytest.mark.parametrize(
    ("settings", "address"),
    [({"MASTER_ADDR": "10.9.0.1", "WORLD_SIZE": "1"}, "127.0.0.1"), ({"HCCL_IF_IP": "10.9.0.1"}, "10.9.0.1")],
)
def test_a_job_on_one_host_leaves_loopback_only_when_told_to(kit, tmp_path, hosts, settings, address):
    with job(kit, tmp_path, "listeners", [settings], hosts) as printed:
        pass
    assert printed[0][0].split() == [address, "listeners"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("{", "is malformed"),
        ([], "is malformed"),
        ({}, "lacks the field 'server_list'"),
        (table(({"server_id": "a"}, [0, 2])), "must list each rank once"),
        (table(({"server_id": "a"}, [0])) | {"status": "initializing"}, "has the status 'initializing'"),
        (table(({"server_id": "a"}, [0])) | {"server_count": "2"}, "has a server_count of 2"),
    ],
)
def test_a_bad_rank_table(tmp_path, content, problem):
    (path := tmp_path / "table.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(AclnnError, match=f"the rank table named {problem}"):
        read_table(path, "named")


def test_the_950s_rank_table_with_a_byte_order_mark(tmp_path):
    ranks = [{"rank_id": 1 - n, "device_id": 4 + n, "level_list": [{"net_instance_id": "pod"}]} for n in (0, 1)]
    (path := tmp_path / "table.json").write_text(json.dumps({"rank_list": ranks}), encoding="utf-8-sig")
    assert read_table(path, "named")[1:] == ([5, 4], True, "")


@pytest.mark.parametrize(
    ("chip", "scenarios"),
    [("950", "products quantised_sums export_meanwhile"), ("a3", "quantised_products experts small_buffer")],
)
def test_operators_that_communicate(kit, chip, scenarios):
    settings = {"ACLNN_SOC": chip, "ACLNN_DEVICES": "4", "HCCL_BUFFSIZE": "2"}
    assert (
        kit.output(sys.executable, RANKS.with_name("fused.py"), *scenarios.split(), **settings).split()
        == scenarios.split()
    )
