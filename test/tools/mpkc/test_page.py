"""mpkc inspect --html: its data, its safety, and what a browser makes of it."""

import itertools
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
HOSTILE = [
    "</script><script>document.title='broken'</script>",
    "<!--<script>",
    "\"'`${x}\\<img src=x onerror=alert(1)>&amp;",
    "line\u2028break\u2029",
    "__proto__",
]
BARE_TARGET = {
    "name": "bare",
    "arch": "sm_90",
    "sm_count": 4,
    "max_dynamic_smem_per_block_bytes": 232448,
}
# It opens the details of everything, and leaves their headings in the document.
TOUR = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const visit = (element) => {
  element.dispatchEvent(new MouseEvent("click"));
  document.querySelector("footer").append(document.querySelector("#details h2"));
};
for (const chip of all("#graph-layers button")) {
  visit(chip);
  for (const node of all(".node:not(.outside)")) {
    visit(node);
    all("#details .chips button").forEach(visit);
  }
}
all(".buffer").forEach(visit);
</script>"""


class Document(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source = source
        self.elements = []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": ""} | dict(attributes))

    def handle_data(self, text):
        if self.elements:
            self.elements[-1]["text"] += text

    def all(self, tag):
        return [element for element in self.elements if element["tag"] == tag]

    def text(self, name):
        (element,) = [element for element in self.elements if element.get("id") == name]
        return element["text"].strip()

    @property
    def data(self):
        return json.loads(self.text("data"))


@pytest.fixture(scope="module")
def page_of(mpkc, tmp_path_factory):
    def make(*arguments, **options):
        file = tmp_path_factory.mktemp("page") / "page.html"
        mpkc("inspect", *arguments, "--html", file, **options)
        return Document(file.read_text())

    return make


@pytest.fixture(scope="module")
def decoder(page_of, artifact):
    return page_of(artifact, "--context", 40, "--batch", 2)


@pytest.fixture(scope="module")
def network_file(tmp_path_factory):
    tensors = ["x", *HOSTILE]
    graph = {
        "format": "mpk.graph",
        "version": 2,
        "inputs": [{"name": "x", "dtype": "f32", "shape": [32, 32]}],
        "nodes": [
            {"name": name, "op": "MatMul", "inputs": [before, "x"]}
            for before, name in itertools.pairwise(tensors)
        ],
        "outputs": HOSTILE[-1:],
    }
    file = tmp_path_factory.mktemp("network") / "<b>&.json"
    file.write_text(json.dumps(graph))
    return file


@pytest.fixture(scope="module")
def network(page_of, network_file):
    """Its names are hostile, and its target has no timing figures."""
    target = network_file.with_name("target.json")
    target.write_text(json.dumps(BARE_TARGET))
    return page_of(network_file, "--target", target)


@pytest.fixture(scope="module")
def untimed(page_of):
    model = ROOT / "test/data/quantized/awq-qwen3-moe"
    return page_of(model, "--workers", 3, "--device", "none")


def phases(numbers):
    return [numbers[place : place + 4] for place in range(0, len(numbers), 4)]


def titles(data):
    return [layer["title"] for layer in data["layers"]]


def test_the_data_agrees_with_inspect_and_bench(mpkc, artifact, decoder, tmp_path):
    data = decoder.data
    assert data["facts"] == mpkc.json("inspect", artifact)
    bench = mpkc.json("bench", artifact, "--context", 40, "--batch", 2, "--trace", tmp_path / "t")
    for key in ["timing", "gpu", "batch", "context", "floor_bytes", "floor_us", "model_error"]:
        assert data["step"][key] == bench[key]
    assert sum(operator["floor_bytes"] for operator in data["operators"]) == bench["floor_bytes"]
    (trace,) = data["traces"]
    for index, activity in enumerate(data["activities"]):
        time = sum(length for _, kind, _, length in phases(trace["path"]) if kind == index)
        assert time / 1e3 == pytest.approx(bench["critical_path"][f"{activity}_us"], rel=0.01)
    assert {task for task, *_ in phases(trace["phases"])} == set(range(bench["tasks"]))


def test_the_tasks_are_those_of_the_schedule(mpkc, artifact, decoder):
    data = decoder.data
    schedule = json.loads(mpkc("compile", artifact, "--emit", "schedule-json", "-o", "-").stdout)
    assert {
        f"{data['operators'][operator]['name']}#{number}": (sm, len(waits), len(signals))
        for operator, number, sm, _, _, waits, signals in data["tasks"]
    } == {
        task["name"]: (task["worker"], len(task.get("waits", [])), len(task.get("signals", [])))
        for task in schedule["tasks"]
    }


def test_layers_are_found_by_name_or_else_by_repetition(page_of, decoder, untimed):
    for data in [decoder.data, untimed.data]:
        assert titles(data) == ["Start", "Layer 0", "Layer 1", "End"]
    model = ROOT / "test/data/onnx/qwen2-anonymous-dynamo18/model.onnx"
    data = page_of(model, "--workers", 2, "--device", "none").data
    assert titles(data) == ["Start", "Block 0", "Block 1", "End"]
    for block in data["layers"][1:-1]:
        kinds = [operator["kind"] for operator in data["operators"][block["begin"] : block["end"]]]
        assert kinds == ["linear"] * 3 + ["attention"] + ["linear"] * 3


def test_names_stay_text(network):
    data = network.data
    assert [operator["name"] for operator in data["operators"]] == [*HOSTILE, "end"]
    assert data["title"] == "<b>&.json"
    assert network.text("data").isascii() and "<" not in network.text("data")
    assert len(network.all("script")) == 2


def test_nothing_outside_the_page_is_referred_to(decoder, artifact):
    (policy,) = [meta["content"] for meta in decoder.all("meta") if "http-equiv" in meta]
    assert policy.startswith("default-src 'none';") and "unsafe" not in policy
    for element in decoder.elements:
        assert "src" not in element and element.get("href", "#").startswith("#")
    assert re.findall(r"\w+://[\w./]*", decoder.source) == ["http://www.w3.org/2000/svg"]
    assert not re.search(r"@import|url\((?!#)", decoder.source)
    assert str(artifact.parent) not in decoder.source


def test_borrowed_timing_figures_are_owned_up_to(network, decoder):
    for key in ["dram_latency_cycles", "dram_bandwidth_achievable_gb_per_s", "l2_bytes"]:
        assert key in network.data["step"]["notes"][-1]
    assert "H100" not in " ".join(decoder.data["step"]["notes"])


def test_a_card_measures_and_its_floor_may_have_no_time(page_of, network_file):
    data = page_of(network_file, MPK_FAKE_GPUS="arch=90,sms=4").data
    assert (data["step"]["timing"], data["step"]["floor_us"]) == ("measured", None)
    assert len(data["traces"]) == 1


def test_a_step_far_larger_than_l2_is_one_launch_on_each_gpu(page_of, tiny_config, tmp_path):
    config, target = tmp_path / "wide.json", tmp_path / "target.json"
    config.write_text(json.dumps(json.loads(tiny_config.read_text()) | {"vocab_size": 32768}))
    target.write_text(json.dumps(BARE_TARGET | {"l2_bytes": 65536}))
    data = page_of(config, "--target", target, "--tensor-parallel", 2).data
    assert "finds the L2 cache empty" in data["step"]["notes"][0]
    assert len(data["traces"]) == 2
    for trace in data["traces"]:
        assert sum(length for *_, length in phases(trace["path"])) > 1e3 * data["step"]["floor_us"]


def test_a_model_that_does_not_fit_gets_a_page_without_times(mpkc, network_file, tmp_path):
    graph = json.loads(network_file.read_text())
    graph["inputs"][0]["shape"] = [1024, 1024]
    (tmp_path / "large.json").write_text(json.dumps(graph))
    (tmp_path / "target.json").write_text(json.dumps(BARE_TARGET | {"memory_bytes": 1 << 20}))
    result = mpkc("inspect", "large.json", "--target", "target.json", "--html", "p", cwd=tmp_path)
    assert "the page has no times" in result.stderr
    data = Document((tmp_path / "p").read_text()).data
    assert data["traces"] == [] and "does not fit" in data["step"]["notes"][0]


def test_a_wrong_call_is_refused_and_writes_nothing(mpkc, artifact, network_file, tmp_path):
    page = ["--html", tmp_path / "page.html"]
    assert "would destroy" in mpkc.refusal("inspect", artifact, "--html", artifact)
    assert "missing" in mpkc.refusal("inspect", artifact, "--html", tmp_path / "missing/page.html")
    assert "--html" in mpkc.refusal("inspect", artifact, "--context", 4)
    assert "--batch is 65" in mpkc.refusal("inspect", artifact, *page, "--batch", 65)
    assert "for decoders" in mpkc.refusal("inspect", network_file, *page, "--batch", 2)
    assert "'none'" in mpkc.refusal("inspect", artifact, *page, "--device", "none", "--sanitize")
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def render(tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("neither chromium nor google-chrome is installed")

    def load(source):
        file = tmp_path / "page.html"
        file.write_text(source)
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'user'}"]
        command = [browser, *flags, "--enable-logging=stderr", "--dump-dom", file.as_uri()]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
        # The console has both a script's errors and what the security policy refused.
        assert [line for line in result.stderr.splitlines() if ":CONSOLE" in line] == []
        return Document(result.stdout)

    return load


def test_a_browser_draws_the_page(render, decoder):
    drawn = render(decoder.source)
    step = sum(length for *_, length in phases(decoder.data["traces"][0]["path"]))
    assert float(drawn.all("b")[0]["text"].split()[0]) == pytest.approx(step / 1e3, abs=0.051)
    assert "Times are modelled" in "".join(element["text"] for element in drawn.all("b"))
    assert drawn.text("timeline-range").endswith("modelled")
    scratch = [buffer for buffer in decoder.data["buffers"] if buffer["kind"] == "scratch"]
    scratch = [buffer for buffer in scratch if not buffer["name"].startswith("prompt:")]
    assert sum(rect.get("class") == "buffer" for rect in drawn.all("rect")) == len(scratch)


@pytest.mark.parametrize("name", ["network", "untimed"])
def test_a_browser_shows_every_task_by_its_name(render, request, name):
    page = request.getfixturevalue(name)
    # Without the policy, which would refuse the tour, and would hide markup that got through.
    source = re.sub("<meta http-equiv[^>]*>", "", page.source)
    drawn = render(source.replace("</body>", TOUR + "</body>"))
    data = page.data
    names = {f"{data['operators'][task[0]]['name']}#{task[1]}" for task in data["tasks"]}
    assert names <= {heading["text"] for heading in drawn.all("h2")}
    assert (len(drawn.all("script")), drawn.all("img")) == (3, [])
    assert drawn.all("title")[0]["text"].startswith(data["title"])
