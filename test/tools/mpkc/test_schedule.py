import copy
import json

import pytest


@pytest.fixture(scope="module")
def emitted(mpkc, artifact):
    return json.loads(mpkc("compile", artifact, "--emit", "schedule-json", "-o", "-").stdout)


@pytest.fixture
def schedule(emitted):
    return copy.deepcopy(emitted)


@pytest.fixture
def option(schedule, tmp_path):
    """Saves the schedule as it is now, and gives the arguments that pass it."""

    def save():
        path = tmp_path / "edited.json"
        path.write_text(json.dumps(schedule))
        return "--schedule", path

    return save


def scratch(schedule):
    return [buffer for buffer in schedule["buffers"] if buffer["kind"] == "scratch"]


def chain(schedule):
    """Leaves a chain of events as the only ordering, with no workers, and listed backwards."""
    schedule["events"] = [f"{task['name']} ended" for task in schedule["tasks"]]
    waits = []
    for task, event in zip(schedule["tasks"], schedule["events"], strict=True):
        task.update(worker=None, waits=waits, signals=[event])
        waits = [{"event": event, "count": 1}]
    schedule["tasks"].reverse()


def test_an_unedited_schedule_changes_nothing(assembling_mpkc, llama, artifact, option, tmp_path):
    assembling_mpkc("compile", llama, "--precise", *option(), "-o", tmp_path / "again.mpk")
    assert (tmp_path / "again.mpk").read_bytes() == artifact.read_bytes()


def test_an_edited_schedule_is_carried_in_every_form(
    mpkc, llama, artifact, expected, schedule, option, tmp_path
):
    chain(schedule)
    schedule["workers"] = 9
    del scratch(schedule)[0]["arena_offset"]
    edited = tmp_path / "edited.mpk"
    assert mpkc.json("compile", artifact, *option(), "-o", edited)["workers"] == 9

    def emit(form, *arguments):
        return mpkc("compile", *arguments, "--emit", form, "-o", "-").stdout

    ir = emit("task-ir", edited)
    assert "tiled_for 7 idle_tasks_wait" in ir
    (tmp_path / "plain.mlir").write_text(emit("task-ir", artifact))
    for model in ([llama, "--precise"], [llama, "--precise", "--workers", 9], [edited]):
        assert emit("task-ir", *model, *option()) == ir
    assert emit("task-ir", tmp_path / "plain.mlir", *option()) == ir
    (tmp_path / "edited.mlir").write_text(ir)
    mpkc("compile", tmp_path / "edited.mlir", "-o", tmp_path / "again.mpk")
    assert (tmp_path / "again.mpk").read_bytes() == edited.read_bytes()

    shown = json.loads(emit("schedule-json", edited))
    assert shown["events"] == schedule["events"]
    assert {task["worker"] for task in shown["tasks"]} == set(range(9))

    for model in (artifact, edited):
        logits = tmp_path / f"{model.stem}.npy"
        request = ["--ids", expected["ids"], "-n", 4, "--logits", logits]
        mpkc("run", model, "--weights", llama, *request, "--sanitize")
    assert (tmp_path / "llama.npy").read_bytes() == (tmp_path / "edited.npy").read_bytes()


def test_a_reordered_task_keeps_its_name(mpkc, artifact, schedule, option):
    tasks = schedule["tasks"]
    tasks.sort(key=lambda task: -task["worker"])
    shown = mpkc("compile", artifact, *option(), "--emit", "schedule-json", "-o", "-").stdout
    listed = json.loads(shown)["tasks"]
    assert {task["name"]: task for task in listed} == {task["name"]: task for task in tasks}


def test_a_race_is_refused_whatever_regions_the_file_claims(
    mpkc, llama, artifact, schedule, option, tmp_path
):
    for task in schedule["tasks"]:
        task.update(waits=[], reads=[], writes=[])
    schedule["buffers"] = scratch(schedule)
    mpkc("verify", option()[1])
    output = tmp_path / "out"
    for command in (["compile", "-o", output], ["run", "--ids", 1, "--logits", output]):
        result = mpkc(*command, artifact, "--weights", llama, *option(), status=1)
        assert "edited.json: the schedule is not safe: race: task " in result.stderr
        assert "to order them, let " in result.stderr
        assert result.stdout == ""
        assert not output.exists()


def test_a_deadlock_shows_its_cycle(mpkc, artifact, schedule, option):
    schedule["tasks"].reverse()
    message = mpkc("inspect", artifact, *option(), status=1).stderr
    assert "deadlock" in message
    assert " waits for " in message
    assert " in the queue of worker " in message


def test_an_unsafe_arena_is_refused(mpkc, artifact, schedule, option):
    for buffer in scratch(schedule):
        buffer["arena_offset"] = 0
    assert "not safe" in mpkc("inspect", artifact, *option(), status=1).stderr


def misalign(schedule):
    scratch(schedule)[0]["arena_offset"] = 2**24 + 8


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda s: s.update(version=2), "expected version 1"),
        (lambda s: s.update(workers=133), "h100 takes 1 to 132"),
        (lambda s: s["tasks"].pop(), "it lacks 1 of the model's"),
        (lambda s: s["tasks"].append(s["tasks"][0]), "declared twice"),
        (lambda s: s["tasks"].append({"name": "extra"}), 'the model has no task "extra"'),
        (lambda s: s["tasks"][0].update(tile=[[0, 1], [0, 1]]), "tasks[0].tile: found"),
        (lambda s: scratch(s)[0].update(bytes=16), "which a schedule cannot change"),
        (lambda s: s["buffers"].append(s["buffers"][0] | {"name": "b"}), 'no buffer "b"'),
        (misalign, "expected a multiple of 16"),
    ],
)
def test_a_file_that_does_not_fit_is_bad_input(mpkc, artifact, schedule, option, edit, message):
    edit(schedule)
    refusal = mpkc.refusal("inspect", artifact, *option())
    assert "edited.json" in refusal
    assert message in refusal


def test_no_task_works_in_place(mpkc, llama, schedule, option):
    one_head = llama.with_name("qwen3-long")
    model = (one_head, "--workers", 1)
    schedule.update(
        json.loads(mpkc("compile", *model, "--emit", "schedule-json", "-o", "-").stdout)
    )
    buffers = {buffer["name"]: buffer for buffer in scratch(schedule)}
    for buffer in buffers.values():
        del buffer["arena_offset"]
    attention = next(task for task in schedule["tasks"] if task["kind"] == "attention")
    output = next(region for region in attention["writes"] if region["buffer"] in buffers)
    for region in (attention["reads"][0], output):
        buffers[region["buffer"]]["arena_offset"] = 0
    mpkc("verify", option()[1])
    assert "no task works in place" in mpkc.refusal("inspect", one_head, *option())


def test_workers_must_agree_with_the_file(mpkc, llama, option):
    assert "--workers is 3" in mpkc.refusal("inspect", llama, "--workers", 3, *option())
