"""Storing, fingerprinting, packing and importing records."""

import json
import zipfile
from dataclasses import replace

import pytest
from helpers import made_up_record, snapshot

from kernelbook import KernelbookError
from kernelbook.base.progress import quiet
from kernelbook.cli import main as cli
from kernelbook.measure import recorder
from kernelbook.records import archive, fingerprint, format, gates, status, store
from kernelbook.records.store import Store
from kernelbook.spec import catalog
from kernelbook.spec.measurement import Comparison, Experiment, Gate
from kernelbook.spec.operation import Rung


def test_a_new_record_replaces_the_old_one_and_its_report(tmp_path):
    shelf = Store(tmp_path)
    shelf.save(*made_up_record(report=b"old"))
    record, reports = made_up_record(report=b"new")
    shelf.save(record, reports)
    assert shelf.load("demo.times") == record
    assert {path.name for path in snapshot(tmp_path)} == {"demo.times.json", *reports}


@pytest.mark.parametrize("writes_allowed", [0, 1])
def test_an_interrupted_save_leaves_the_old_record_whole(tmp_path, monkeypatch, writes_allowed):
    shelf, write = Store(tmp_path), store.write_atomically
    old, old_reports = made_up_record(report=b"old")
    shelf.save(old, old_reports)
    allowed = iter(range(writes_allowed))

    def interrupted(path, data):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        write(path, data)

    monkeypatch.setattr(store, "write_atomically", interrupted)
    with pytest.raises(KeyboardInterrupt):
        shelf.save(*made_up_record(report=b"new"))
    assert shelf.load("demo.times") == old
    assert all((shelf.folder("demo") / name).read_bytes() == b"old" for name in old_reports)


def unprofiled_record(name, **times_us):
    record, _ = made_up_record(name, **times_us)
    for entry in record["cases"]["2048"]["rungs"].values():
        entry.pop("profile", None)
    return record


def test_comparisons_share_a_profiler_and_a_bad_one_costs_only_its_own_record(empty_book, monkeypatch):
    processes = []

    def profile(targets, with_code):
        processes.append([target.metrics[0] for target in targets])
        if "bad" in processes[-1]:
            raise KernelbookError("it crashed")
        return [([], target.metrics[0].encode(), []) for target in targets]

    monkeypatch.setattr("kernelbook.measure.profiler.profile", profile)
    monkeypatch.setattr("kernelbook.measure.profiler.version", lambda: "1")
    monkeypatch.setattr(
        "kernelbook.measure.measuring.unprofiled", lambda found, *_: unprofiled_record(found.name)
    )
    monkeypatch.setattr(recorder, "fingerprint", lambda measurement: "")
    sgemm = replace(catalog.operation("sgemm"), rungs=[Rung("fast", print)], baseline=print)
    planned = [
        Comparison(f"demo.{name}", sgemm, ["2048"], profile=["2048"], profiled_rungs=["fast"], metrics=[name])
        for name in ("a", "b", "bad", "c")
    ]
    outcome = recorder.record(planned, None, None, quiet)
    assert processes == [["a", "b", "bad", "c"], ["a", "b"], ["bad", "c"], ["bad"], ["c"]]
    assert (outcome.recorded, outcome.failed) == (["demo.a", "demo.b", "demo.c"], {"demo.bad": "it crashed"})
    for name in "abc":
        rungs = Store.book().load(f"demo.{name}")["cases"]["2048"]["rungs"]
        assert "profile" not in rungs["library"]
        assert (Store.book().folder("demo") / rungs["fast"]["profile"]["report"]).read_text() == name


def test_a_shared_gate_needs_every_record_and_takes_the_worst(empty_book, monkeypatch):
    gate = Gate("shared", "", lambda run: run.versus("2048"), None, 1.0)
    declared = {name: Experiment(name, "", gates=[gate]) for name in ("demo.a", "demo.b")}
    monkeypatch.setattr(catalog, "measurements", lambda: declared)
    monkeypatch.setattr(status, "fingerprint", lambda found: "changed" if found.name == "demo.a" else "")
    Store.book().save(*made_up_record("demo.a", library=400.0, fast=200.0))
    assert [score.value for score in gates.book()] == [None]
    Store.book().save(*made_up_record("demo.b", library=400.0, fast=800.0))
    assert [(score.value, score.run.name, score.run.stale) for score in gates.book()] == [
        (0.5, "demo.b", True)
    ]


def test_record_carries_on_past_a_failure_and_keeps_its_work_when_interrupted(empty_book, monkeypatch):
    def measure(measurement, *_, **__):
        if measurement.name == "demo.broken":
            raise RuntimeError("no good")
        if measurement.name == "demo.stopped":
            raise KeyboardInterrupt
        return unprofiled_record(
            measurement.name, fast=1.0 if measurement.name == "demo.impossible" else 500.0
        )

    monkeypatch.setattr("kernelbook.measure.measuring.unprofiled", measure)
    monkeypatch.setattr(recorder, "fingerprint", lambda measurement: "")
    names = ("first", "broken", "impossible", "second", "stopped")
    planned, out = [Experiment(f"demo.{name}", "") for name in names], empty_book / "out.zip"
    with pytest.raises(KeyboardInterrupt):
        recorder.record(planned, None, out, quiet)
    assert Store.book().names() == ["demo.first", "demo.second"]
    assert archive.merge(out, Store(empty_book / "other")) == {"demo.first": True, "demo.second": True}
    assert recorder.record(planned, 1e-12, None, quiet).not_reached == [found.name for found in planned]


@pytest.fixture
def packed(tmp_path):
    """An archive of two records, and a store that already has an older copy of the first."""
    source, target = Store(tmp_path / "source"), Store(tmp_path / "target" / "results")
    for name in ("demo.a", "demo.b"):
        source.save(*made_up_record(name, date="2026-06-01T00:00:00Z"))
    target.save(*made_up_record("demo.a", report=b"older"))
    archive.pack(source, source.names(), tmp_path / "good.zip")
    return tmp_path / "good.zip", source, target


def test_import_merges_and_keeps_a_newer_record(packed):
    path, source, target = packed
    target.save(*made_up_record("demo.b", date="2027-01-01T00:00:00Z"))
    assert archive.merge(path, target) == {"demo.a": True, "demo.b": False}
    assert target.load("demo.a") == source.load("demo.a")
    assert target.load("demo.b")["date"].startswith("2027")


def test_packing_into_an_archive_keeps_what_it_holds(packed, tmp_path):
    path, _, _ = packed
    later, fresh = Store(tmp_path / "later"), Store(tmp_path / "fresh")
    for name in ("demo.b", "demo.c"):
        later.save(*made_up_record(name, report=b"newer"))
    archive.pack(later, [], path)
    archive.pack(later, later.names(), path)
    assert list(archive.merge(path, fresh)) == ["demo.a", "demo.b", "demo.c"]
    assert fresh.load("demo.b") == later.load("demo.b")
    assert len(zipfile.ZipFile(path).namelist()) == 7  # the replaced record's report is gone
    path.write_text("my thesis")
    with pytest.raises(KernelbookError, match="not an archive"):
        archive.pack(later, [], path)
    assert path.read_text() == "my thesis"


def second_record(**changes):
    return {"demo/demo.b.json": json.dumps(made_up_record("demo.b")[0] | changes)}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"manifest.json": '{"format": 2}'}, "format 2.*Upgrade"),
        (second_record(format=2), "format 2.*Upgrade"),
        (second_record(name="../../x"), "damaged"),
        (second_record(name="other.b"), "belongs elsewhere"),
        (second_record(cases={"x": {"rungs": {"r": {"samples_us": []}}}}), "damaged"),
        ({"demo/demo.b.json": "{"}, "not valid JSON"),
        ({"../escape.json": "{}"}, "not a record's path"),
        ({"/absolute.json": "{}"}, "not a record's path"),
        ({"demo/..\\..\\escape.json": "{}"}, "not a record's path"),
        ({f"demo/{next(iter(made_up_record('demo.b')[1]))}": "other bytes"}, "damaged copy"),
        ({"demo/large.json": bytes(65 * 2**20)}, "limit of 64 MiB"),
        (None, "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused_and_changes_nothing(packed, tmp_path, members, message):
    good, _, target = packed
    bad = tmp_path / "bad.zip"
    if members is None:
        bad.write_bytes(good.read_bytes()[:-40])
    else:
        with zipfile.ZipFile(good) as old, zipfile.ZipFile(bad, "w", zipfile.ZIP_DEFLATED) as new:
            for name, data in ({name: old.read(name) for name in old.namelist()} | members).items():
                new.writestr(name, data)
    before = snapshot(tmp_path)
    with pytest.raises(KernelbookError, match=message):
        archive.merge(bad, target)
    assert snapshot(tmp_path) == before


def test_text_in_a_record_survives_the_compact_layout():
    record = {"remarks": ["[\n 1,\n 2\n]", "é $ \\"], "samples_us": [1.5, 2e-7]}
    assert json.loads(format.dump(record)) == record


def test_a_case_and_the_timing_method_are_in_the_fingerprint(monkeypatch):
    def of(m):
        return fingerprint.fingerprint(
            Comparison("x", catalog.operation("sgemm"), {"a": {"m": m, "n": 1, "k": 1}})
        )

    first = of(1)
    assert of(2) != first
    monkeypatch.setattr(fingerprint, "TIMING_METHOD", 99)
    assert of(1) != first


@pytest.mark.parametrize(
    ("name", "file"),
    [("gpt2_training.step", "gpt2/01_add_norm.py"), ("language_model.choices", "dequantize/01_scaled.py")],
)
def test_a_kernel_taken_straight_from_import_module_is_in_the_fingerprint(name, file):
    assert any(path.match(file) for path in fingerprint.files_of(catalog.measurement(name)))


def test_status_and_gates_mark_stale_missing_and_damaged_records(empty_book, capsys):
    Store.book().save(*made_up_record("sgemm.ladder"))
    Store.book().path("sgemm.skinny").write_text("{")
    assert (cli.main(["status"]), cli.main(["status", "--strict"])) == (0, 1)
    said = capsys.readouterr().out
    assert all(
        line in said for line in ("stale   sgemm.ladder", "missing sgemm.tiles", "damaged sgemm.skinny")
    )
    Store.book().path("sgemm.skinny").unlink()
    cli.main(["gates", "--json"])
    gates = {gate["id"]: gate for gate in json.loads(capsys.readouterr().out)}
    assert gates["sgemm.2048"] == {
        "id": "sgemm.2048",
        "value": 0.8,
        "gpu": "NVIDIA H100 80GB HBM3",
        "stale": True,
    }
    assert gates["sgemm.4096"]["value"] is None


def test_a_bar_of_one_is_met_at_099_and_no_other_bar_is_eased():
    gate = Gate("g", "", lambda run: 0, None, 1.0)
    assert [gate.meets(*pair) for pair in ((0.99, 1.0), (0.989, 1.0), (0.899, 0.9))] == [True, False, False]


def test_the_books_gates_print_as_json_with_no_gpu_for_an_emulated_count(capsys):
    assert cli.main(["gates", "--json"]) == 0
    gates = {gate["id"]: gate for gate in json.loads(capsys.readouterr().out)}
    assert gates["trace.sectors"]["gpu"] is None and gates["trace.sectors"]["value"] > 0
    assert gates["sgemm.2048"]["gpu"].startswith("NVIDIA")


def test_fingerprints_are_remembered_only_inside_the_block(monkeypatch):
    measurement = catalog.measurement("transpose.rungs")
    with status.fingerprinting_once():
        before = status.recorded(measurement).stale
        monkeypatch.setattr(status, "fingerprint", lambda _: "edited")
        assert status.recorded(measurement).stale == before
    assert status.recorded(measurement).stale
