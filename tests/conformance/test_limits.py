"""Memory, CPU, processes, disk and output. Every hog stops by itself at about 1 GB or 100 processes."""

import json
import re
import subprocess
import sys

import pytest


@pytest.mark.each("hogs", "small_pieces", "one_piece")
@pytest.mark.also_not_root
def test_a_memory_hog_meets_the_limit_and_the_session_goes_on(start, case):
    repl = start(memory="160M")
    result = repl.eval(case.code, timeout=120)
    assert result.status == "memory_limit", result
    assert "160M" in result.reason
    repl.check_state(result)


@pytest.mark.each("hogs")
@pytest.mark.also_not_root
@pytest.mark.needs("program")
def test_a_program_that_hogs_memory_meets_the_limit(start, case):
    repl = start(memory="160M")
    result = repl.eval(case.code, program=True, timeout=120)
    assert result.status == "memory_limit", result
    repl.check_state(result)


@pytest.mark.needs("shell")
@pytest.mark.also_not_root
def test_memory_counts_child_processes(start):
    result = start(memory="160M").run(
        "shell", command="head -c 1G /dev/zero | tail >/dev/null && echo fitted"
    )
    assert "fitted" not in result.stdout
    assert "memory" in result.reason


@pytest.mark.also_not_root
def test_a_busy_loop_meets_cpu_time_and_each_evaluation_has_its_own(start):
    repl = start(cpu_time=0.3)
    for _ in range(2):
        result = repl.run("spin")
        assert (result.status, result.state) == ("cpu_limit", repl.language.after_failure), result
        assert 290 <= result.usage.cpu_ms < 3000
        repl.check_state(result)


@pytest.mark.needs("sleep")
@pytest.mark.also_not_root
def test_a_sleep_does_not_meet_cpu_time(start):
    assert start(cpu_time=0.3).ok("sleep", seconds=0.8).usage.wall_ms >= 790


@pytest.mark.needs("shell")
@pytest.mark.also_not_root
def test_cpu_time_counts_child_processes(start):
    result = start(cpu_time=0.3).run("shell", command="while :; do :; done")
    assert result.status == "cpu_limit", result


@pytest.mark.also_not_root
def test_cpus_caps_the_share_of_a_core(start):
    usage = start(cpus=0.25).run("spin", timeout=1.5).usage
    assert 0 < usage.cpu_ms < 0.4 * usage.wall_ms


@pytest.mark.needs("shell")
@pytest.mark.also_not_root
def test_spawning_stops_at_pids(start):
    repl = start(pids=40)
    result = repl.run("shell", command="for n in $(seq 100); do sleep 20 & echo $n; done", timeout=10)
    assert 5 < len(result.stdout.split()) < 40, result
    repl.check_state(result)


@pytest.mark.needs("start_threads")
@pytest.mark.also_not_root
def test_threads_count_toward_pids(start):
    [started] = start(pids=24).ok("start_threads").values
    assert 5 < int(started) < 24


@pytest.mark.needs("write_file")
@pytest.mark.parametrize("folder", ["/work", "/tmp", "/dev/shm"])
def test_writing_stops_at_disk(start, folder):
    repl = start(disk="16M")
    repl.ok("write_file", path=f"{folder}/fits", megabytes=1)
    result = repl.run("write_file", path=f"{folder}/too-big", megabytes=17)
    assert result.status == "error", result
    # Where an error is only an exit code, the cause is on stderr.
    said = result.error.message if repl.language.can("fail_in_function") else result.stderr
    assert "no space left" in said.lower()
    repl.check_state(result)


@pytest.mark.needs("shell")
@pytest.mark.also_not_root
def test_disk_covers_all_writable_places_together(start):
    fill = (
        "for d in /work /tmp /dev/shm /dev /run /var/tmp /; do head -c 20M /dev/zero >$d/f; wc -c <$d/f; done"
    )
    written = [int(size) for size in start(disk="16M").shell(fill).split()]
    assert 8 << 20 <= sum(written) <= 16 << 20, written


def test_many_lines_arrive_whole(repl):
    result = repl.ok("print_lines", count=20_000)
    assert result.stdout == "".join(f"line {number}\n" for number in range(1, 20_001))
    assert not result.truncated


def test_output_past_the_limit_is_cut_and_marked_and_the_code_finishes(start):
    result = start(max_output="2K").ok("print_lines", count=20_000)
    whole = "".join(f"line {number}\n" for number in range(1, 20_001))
    assert result.truncated
    head, count, tail = re.fullmatch(r"(?s)(.*)\n\[\D*([\d,]+) bytes[^\]]*\]\n(.*)", result.stdout).groups()
    assert whole.startswith(head)
    assert whole.endswith(tail)
    assert len(head) + int(count.replace(",", "")) + len(tail) == len(whole)
    assert min(len(head), len(tail)) > 0
    assert len(head) + len(tail) <= 2048


FLOOD = """
import json, pathlib, sys, toolkit
lang, backend, code = sys.argv[1:]
# A callback brings every byte to the host. That is slow, and the same for any language, so one has it.
callback = (lambda *_: None) if lang == "python" else None
result = toolkit.evaluate(lang, code, backend=backend, timeout=240, on_output=callback)
peak = int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
print(json.dumps([result.status, result.truncated, result.stdout.replace("x", "").strip(), peak]))
"""


@pytest.mark.needs("print_megabytes")
def test_printing_a_gigabyte_leaves_the_host_process_small(language, backend):
    code = language.code("print_megabytes", count=1024)
    output = subprocess.check_output([sys.executable, "-c", FLOOD, language.name, backend, code])
    status, truncated, mark, peak = json.loads(output)
    assert (status, truncated) == ("ok", True)
    assert int(re.sub(r"\D", "", mark)) >= (1 << 30) - (1 << 20)
    assert peak < 100_000_000
