"""A record as chapters, figures and gates read it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kernelbook.base.errors import Missing
from kernelbook.model import hardware
from kernelbook.model.roofline import Roofs
from kernelbook.nsight.counters import Counters
from kernelbook.records import citations
from kernelbook.records.format import Record, origin_of
from kernelbook.spec.operation import Operation


@dataclass(frozen=True)
class Result:
    """One rung on one case. Times are in microseconds."""

    name: str
    title: str
    entry: dict[str, Any]
    flops: float
    least_bytes: float

    @property
    def role(self) -> str:
        return self.entry["role"]

    @property
    def p50(self) -> float:
        return float(np.median(self.entry["samples_us"]))

    @property
    def p95(self) -> float:
        return float(np.percentile(self.entry["samples_us"], 95))

    @property
    def flop_rate(self) -> float:
        return self.flops / self.p50 * 1e6

    @property
    def byte_rate(self) -> float:
        return self.least_bytes / self.p50 * 1e6

    @property
    def intensity(self) -> float:
        return self.flops / self.least_bytes

    @property
    def choice(self) -> str:
        """The configuration that the autotuner took, if there was one."""
        return self.entry.get("choice", "")

    @property
    def counters(self) -> Counters:
        if "profile" not in self.entry:
            raise Missing(f"{self.name} was not profiled on this case.")
        return Counters(self.entry["profile"]["launches"])


@dataclass(frozen=True)
class Run:
    """`run[case, rung]` is a Result. A live run keeps the book's record of the same thing in `book`."""

    record: Record
    folder: Path
    operation: Operation | None = None
    stale: bool = False
    live: bool = False
    book: Run | None = None

    @property
    def name(self) -> str:
        return self.record["name"]

    @property
    def gpu(self) -> str:
        return self.record["gpu"]["name"]

    @property
    def provenance(self) -> str:
        verb = "measured here" if self.live else "recorded"
        stale = " (stale: the code has changed since)" if self.stale else ""
        self._cite().provenance = said = f"{origin_of(self.record)}, {verb} {self.record['date'][:10]}{stale}"
        return said

    def _cite(self) -> citations.Citation:
        return citations.cite(self.record, self.folder)

    @property
    def data(self) -> Any:
        """What an experiment returned."""
        self._cite()
        return self.record["data"]

    @property
    def b_copy(self) -> float:
        """Bytes read plus written, per second, by a large cold copy in the same run."""
        return self._rate("copy", "bytes")

    @property
    def measured(self) -> Roofs:
        return Roofs(self._rate("fma", "flops"), self.b_copy)

    def measured_on(self, units: str) -> Roofs:
        """The roofs with the tensor cores' peak, which is measured only on an unlisted GPU."""
        return Roofs(self._rate(units, "flops"), self.b_copy)

    @property
    def units(self) -> str:
        return self.operation.roof if self.operation else "fp32"

    @property
    def knows_peak(self) -> bool:
        """Whether `roofs` has the peak of the units that the operation uses, and not the fp32 one in its place."""
        return self.units == "fp32" or self.spec is not None or self.units in self.record.get("roofs", {})

    def _rate(self, probe: str, work: str) -> float:
        """An experiment that wants roofs returns them with its data."""
        found = (self.record if "roofs" in self.record else self.data)["roofs"][probe]
        return found[work] / float(np.median(found["samples_us"])) * 1e6

    @property
    def spec(self) -> hardware.Gpu | None:
        return hardware.identify(self.gpu, self.record["gpu"]["sms"])

    @property
    def roofs(self) -> Roofs:
        """The datasheet's roofs; for an unlisted GPU or a MIG slice, the measured ones."""
        if self.spec is None:
            return (
                self.measured_on(self.units) if self.units in self.record.get("roofs", {}) else self.measured
            )
        return Roofs(getattr(self.spec, self.units), self.spec.bandwidth)

    @property
    def cases(self) -> list[str]:
        return list(self.record.get("cases", {}))

    def _case(self, case: str) -> dict[str, Any]:
        if case not in self.cases:
            raise Missing(f"{self.name} has no case {case!r}. It has: {', '.join(self.cases)}.")
        return self.record["cases"][case]

    def arguments(self, case: str) -> dict[str, Any]:
        """The case as it was run, which on a small GPU can be smaller than declared."""
        return self._case(case)["arguments"]

    def results(self, case: str) -> list[Result]:
        found = self._case(case)
        self._cite().cases.add(case)
        flops, least_bytes, titles = found["flops"], found["least_bytes"], {}
        if operation := self.operation:  # so that a corrected formula or title needs no new run
            flops = operation.evaluate(operation.flops, found["arguments"])
            least_bytes = operation.evaluate(operation.least_bytes, found["arguments"])
            titles = {rung.name: rung.title for rung in operation.ladder}
        return [
            Result(name, titles.get(name) or entry["title"], entry, flops, least_bytes)
            for name, entry in found["rungs"].items()
            if "skipped" not in entry
        ]

    def __getitem__(self, key: tuple[str, str]) -> Result:
        case, rung = key
        for result in self.results(case):
            if result.name == rung:
                return result
        raise Missing(f"{self.name} has no result for {rung} on {case}.")

    def _fastest(self, case: str, *roles: str) -> Result:
        for role in roles:
            if found := [result for result in self.results(case) if result.role == role]:
                return min(found, key=lambda result: result.p50)
        raise Missing(f"{self.name} has no {roles[0]} result on {case}.")

    @property
    def is_readers(self) -> bool:
        return any(entry["role"] == "reader" for _, _, entry in self._entries())

    def best(self, case: str) -> Result:
        """The reader's kernel if the run has one, and otherwise the book's fastest rung."""
        return self._fastest(case, "reader" if self.is_readers else "rung")

    def library(self, case: str) -> Result:
        return self._fastest(case, "library")

    def versus(self, case: str, rung: str | None = None) -> float:
        """The library's median time over a rung's, by default the best one's."""
        return self.library(case).p50 / (self[case, rung] if rung else self.best(case)).p50

    def copy_share(self, case: str, rung: str | None = None) -> float:
        return (self[case, rung] if rung else self.best(case)).byte_rate / self.b_copy

    def _entries(self) -> list[tuple[str, str, dict[str, Any]]]:
        return [
            (case, rung, entry) for case in self.cases for rung, entry in self._case(case)["rungs"].items()
        ]

    @property
    def has_profile(self) -> bool:
        return any("profile" in entry for _, _, entry in self._entries())

    @property
    def lacks(self) -> list[str]:
        """The counters that were wanted, and that this GPU does not have."""
        return sorted(
            {name for *_, entry in self._entries() for name in entry.get("profile", {}).get("lacks", ())}
        )

    @property
    def profiled(self) -> Run:
        """This run if Nsight Compute gave every counter here, and otherwise the book's."""
        return self if (self.has_profile and not self.lacks) or self.book is None else self.book

    @property
    def nsight(self) -> str:
        """A subject for a sentence that names this run's GPU, and then quotes counters that may be another's."""
        return "Nsight" if self.profiled is self else f"Nsight, in the book's run on the {self.profiled.gpu},"

    @property
    def skips(self) -> list[str]:
        found = [
            f"{rung} was skipped: {entry['skipped']}"
            for _, rung, entry in self._entries()
            if "skipped" in entry
        ]
        return list(dict.fromkeys(found))

    @property
    def faults(self) -> list[str]:
        """Results that beat the hardware, which only a broken measurement can do."""
        limits = self.roofs if self.cases else None
        margin = 1.0 if limits and self.spec else 1.25  # a measured roof is not quite the limit
        return [
            f"Measurement fault: {result.name} on {case} is above this GPU's roof. "
            "It skipped work, used other units, or its FLOPs or bytes are miscounted."
            for case in self.cases
            for result in self.results(case)
            if (limits and result.byte_rate > margin * limits.bandwidth)
            or (
                limits
                and self.knows_peak
                and result.flop_rate > margin * max(limits.peak, self.measured.peak * 1.05)
            )
        ]

    @property
    def remarks(self) -> list[str]:
        """Everything that a reader should know before trusting the figures."""
        flagged: dict[tuple[str, str], list[str]] = {}
        for case, rung, entry in self._entries():
            for flag in entry.get("flags", ()):
                flagged.setdefault((rung, flag), []).append(case)
        flags = [f"{rung} on {', '.join(cases)}: {flag}" for (rung, flag), cases in flagged.items()]
        lacks = [f"This GPU has no counter {', '.join(self.lacks)}."] if self.lacks else []
        return [*self.record.get("remarks", ()), *lacks, *self.skips, *flags, *self.faults]

    def __repr__(self) -> str:
        return f"Run({self.name!r}, {self.provenance!r})"
