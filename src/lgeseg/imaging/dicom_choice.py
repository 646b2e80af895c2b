"""Chooses each study's short-axis LGE stack, and says why it passes over the rest."""

import filecmp
import math
import os
import shlex
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lgeseg.imaging import dicom_protocols as protocols
from lgeseg.imaging.dicom_grid import fit_grid
from lgeseg.imaging.dicom_names import Namer, printable, study_title
from lgeseg.imaging.dicom_series import Plane, Series, Study, common_folder, plane_of
from lgeseg.imaging.dicom_stacks import WHOLE_SLICES, Stack, moment, stacks_of
from lgeseg.imaging.dicom_tags import is_image, number
from lgeseg.imaging.sources import Remark, ScanSource, Search

# From base to apex: to the patient's left, front and feet. 25 real hearts lie within 23 degrees
# of this, and the axial, coronal and sagittal normals 49 degrees or more from it.
_LONG_AXIS = np.array([0.663, -0.663, -0.348])
_SHORT_AXIS_DEGREES = 42
_PLANNED_DEGREES = 10
_FEWEST_SLICES = 3
# A stack that is shorter than this share of another does not cover the ventricle.
_COVERAGE = 0.6
_MOST_RIVALS = 20
_NO_SLICES = {"SEG": "a segmentation", "SR": "a report", "PR": "a presentation state"}
# In order: what is preferred, and the reason for passing over the others.
_PREFERENCES: tuple[tuple[Callable[[Stack], bool], str], ...] = (
    (lambda s: protocols.is_original(s.tags), "a reformatted or secondary copy"),
    (lambda s: protocols.is_named_lge(s.tags), "not named as LGE, as another stack is"),
    (lambda s: protocols.is_phase_sensitive(s.tags), "magnitude images"),
    (lambda s: protocols.is_named_phase_sensitive(s.tags), "magnitude images"),
    (lambda s: protocols.is_inverted(s.tags), "reference images, with no inversion"),
    (lambda s: protocols.is_motion_corrected(s.tags), "not motion-corrected"),
)


def choose(
    root: Path, studies: list[Study], series: int | None, phase: int | None, search: Search
) -> None:
    """Adds to `search` what the studies found at `root` give."""
    everything = [own for study in studies for own in study.scanned]
    folders = [folder for own in everything for folder in own.folders]
    # Someone has put each scan in a folder of its own: this is no export.
    sorted_by_hand = len(set(folders)) == len(folders) and all(s.hopeful for s in everything)
    namer = Namer(root, studies)
    for folder, together in _by_folder(studies).items():
        ranked = sorted((s for study in together for s in study.scanned), key=lambda s: s.order)
        ranks = {own: rank for rank, own in enumerate(ranked, 1)}
        choices = [
            _Choice(study, folder, ranks, sorted_by_hand, namer, search) for study in together
        ]
        if series is not None and ranked and not 1 <= series <= len(ranked):
            options = tuple(option for choice in choices for option in choice.options())
            search.undecided.append(Remark(folder, "Choose a series:", candidates=options))
            continue
        for choice in choices:
            own = choice.series
            named = len(own) == 1 and (
                phase is not None
                or (len(everything) == 1 and (root.is_file() or own[0].folders == {str(root)}))
            )
            if series is not None:
                choice.take_asked([s for s in own if ranks[s] == series], phase)
            elif named and (phase is not None or not choice.is_dynamic(own[0])):
                choice.take_asked(own, phase)
            else:
                choice.take_best(phase)
            choice.report_the_rest()


def _by_folder(studies: list[Study]) -> dict[Path, list[Study]]:
    """Series are counted within a study's folder, with any other study's that lie in it."""
    folders = {study.folder for study in studies if study.scanned}
    together = defaultdict(list)
    for study in studies:
        around = (folder for folder in reversed(study.folder.parents) if folder in folders)
        together[next(around, study.folder)].append(study)
    return together


def _excluded(stack: Stack) -> str:
    if stack.passes >= protocols.MANY_FRAMES:
        return f"a cine, scout or map with {stack.passes} images of each slice"
    return protocols.ruled_out(stack.tags)


def _short_axis(series: list[Series]) -> Plane | None:
    """As the radiographer planned it, which holds however the heart lies."""
    named = (own.tags for own in series if protocols.named_view(own.tags) == "short")
    return next(
        (plane_of(tags) for tags in named if "scout" not in protocols.ruled_out(tags)), None
    )


def _doubted(stack: Stack, planned: Plane | None = None) -> str:
    """Unlike what excludes a stack, this may be true of the scan that the user wants."""
    degrees = math.degrees(math.acos(min(1, abs(stack.plane.normal @ _LONG_AXIS))))
    if planned and stack.plane.is_parallel(planned, _PLANNED_DEGREES):
        degrees = 0
    enough = len(stack.frames) >= _FEWEST_SLICES
    if degrees > _SHORT_AXIS_DEGREES and not (enough and protocols.named_view(stack.tags)):
        return f"a long-axis or straight view, {degrees:.0f} degrees from the usual short axis"
    if not enough:
        return "too few slices for a stack"
    return "inverted too long for LGE" if protocols.has_long_inversion(stack.tags) else ""


@dataclass
class _Choice:
    study: Study
    folder: Path
    ranks: dict[Series, int]
    sorted_by_hand: bool
    namer: Namer
    search: Search

    def __post_init__(self) -> None:
        self.series = self.study.scanned
        self.stacks = stacks_of(own for own in self.series if own.hopeful)
        self._of_series: dict[Series, list[Stack]] = defaultdict(list)
        for stack in self.stacks:
            for own in stack.series:
                self._of_series[own].append(stack)
        # Why each stack was passed over. Those that were taken or listed have no entry.
        self._reasons = dict.fromkeys(self.stacks, "not asked for")
        self._asked: list[Series] = []

    def stacks_in(self, series: Series) -> list[Stack]:
        if series not in self._of_series:
            self._of_series[series] = stacks_of([series])
        return self._of_series[series]

    def is_dynamic(self, series: Series) -> bool:
        return all(s.passes > 1 and _excluded(s) for s in self.stacks_in(series))

    def take_asked(self, asked: list[Series], phase: int | None) -> None:
        self._asked = asked
        for series in asked:
            stacks = self.stacks_in(series)
            if not stacks:
                cause = (
                    series.damage[0] if series.damage else "Its images do not say where they lie."
                )
                self._ask(cause, [])
            elif phase is not None and 1 <= phase <= len(stacks):
                self._take(stacks[phase - 1], [], _excluded(stacks[phase - 1]))
            elif phase is None and len(best := self._best(_likeliest(stacks))) == 1:
                self._take(best[0], [s for s in stacks if s not in best], _excluded(best[0]))
            else:
                self._ask("Choose a phase:", stacks)

    def take_best(self, phase: int | None) -> None:
        stacks = self.stacks
        if phase is not None:
            nth = (own[phase - 1] for own in self._of_series.values() if 0 < phase <= len(own))
            stacks = list(dict.fromkeys(nth))
        self._reasons |= {stack: _excluded(stack) for stack in stacks}
        possible = [stack for stack in stacks if not self._reasons[stack]]
        planned = _short_axis(self.series)
        doubts = {stack: _doubted(stack, planned) for stack in possible}
        self._reasons |= doubts
        sound = [stack for stack in possible if not doubts[stack]]
        known = [stack for stack in sound if protocols.says_lge(stack.tags)]
        self._reasons |= dict.fromkeys(sound, "nothing in its tags says that it is LGE")
        alone = all(len(stack.series) == len(self.series) for stack in sound)
        if known or (sound and alone) or (possible and self.sorted_by_hand):
            taken = set(best := self._best(known or sound or possible))
            if len(best) == 1 or (
                self.sorted_by_hand and len({s.series[0] for s in best}) == len(best)
            ):
                rivals = [stack for stack in sound if stack not in taken]
                for stack in best:
                    self._take(stack, rivals, doubts[stack])
            else:
                self._ask("It has several stacks that could be the LGE scan. Choose one:", best)
        elif unsure := sound or [s for s in possible if _could_be_short_axis_lge(s)]:
            self._ask("Its tags do not show which stack is short-axis LGE. Choose one:", unsure)
        elif damage := [message for own in self.series if own.hopeful for message in own.damage]:
            self._ask(damage[0], [])
        elif self.series:
            title = study_title(self.study)
            self.search.without_lge.append(Remark(self.study.folder, "has no LGE stack.", title))

    def _best(self, stacks: list[Stack]) -> list[Stack]:
        if len(stacks) == 1:
            return stacks
        depths = {stack: stack.depth_mm for stack in stacks}
        least_mm = _COVERAGE * min(100.0, max(depths.values()))
        covering = (lambda s: depths[s] >= least_mm, "covers less of the heart than another stack")
        for preferred, reason in (covering, *_PREFERENCES):
            stacks = self._keep(stacks, preferred, reason)
        if self.sorted_by_hand:
            return stacks
        first: dict[object, Stack] = {}
        return self._keep(
            stacks,
            lambda s: not _is_copy(s, first.setdefault(tuple(s.tags.items()), s)),
            "a copy of another series",
        )

    def _keep(self, stacks: list[Stack], wanted: Callable[[Stack], bool], why: str) -> list[Stack]:
        """Those that are wanted, or all if none is."""
        if not (kept := dict.fromkeys(filter(wanted, stacks))):
            return stacks
        self._reasons |= {stack: why for stack in stacks if stack not in kept}
        return list(kept)

    def _take(self, stack: Stack, others: list[Stack], doubt: str) -> None:
        others = others[:_MOST_RIVALS]
        fuller = any(_is_fuller_twin(other, stack) for other in others)
        lack = "It is missing images that another reconstruction of it has." if fuller else ""
        if problem := stack.problem() or lack:
            self._ask(problem, [s for s in others if not s.problem()], stack)
            return
        self._reasons.pop(stack, None)
        magnitude = [s for s in others if self._reasons.get(s) == "magnitude images"]
        notes = []
        if magnitude:
            notes.append(
                f"Took the phase-sensitive images ({self._option(stack)}), "
                f"not the magnitude ones ({self._option(magnitude[0])})."
            )
        if len(stack.series) > 1:
            notes.append(f"Joined {len(stack.series)} series into one stack.")
        if stack.repeats:
            notes.append(f"Took the latest image of {stack.repeats} repeated slice(s).")
        if (aside_mm := fit_grid(stack.frames).aside_mm) > 0.5:
            notes.append(f"A slice lies {aside_mm:.1f} mm to the side, and was stacked as it is.")
        only = len(self.stacks_in(stack.series[0])) == 1
        folder = common_folder(stack.series)
        prefix = str(folder).rstrip(os.sep) + os.sep
        by_folder = (
            self.sorted_by_hand or bool(self._asked) or len(stack.series) == len(self.series)
        )
        self.search.scans.append(
            ScanSource(
                path=self.namer.root if self.namer.root.is_file() else folder,
                name=self.namer.name(self.study, stack, by_folder),
                qualifier=f"series{number(stack.series[0].tags, 'SeriesNumber'):.0f}"
                + ("" if only else f"_phase{self._phase(stack)}"),
                series=self.ranks[stack.series[0]],
                phase=self._phase(stack),
                images=tuple((f.path.removeprefix(prefix), f.index) for f in stack.frames),
                title=_describe(stack),
                note=" ".join(notes),
                doubt=doubt and f"this series does not seem to be short-axis LGE: {doubt}",
            )
        )

    def _ask(self, question: str, stacks: list[Stack], about: Stack | None = None) -> None:
        for stack in filter(None, (*stacks, about)):
            self._reasons.pop(stack, None)
        if stacks and not about and all(stack.flaw for stack in stacks):
            question, stacks = stacks[0].flaw, []
        options = tuple(f"{self._command(s)}: {_describe(s)}" for s in stacks)
        # The study's title would put the patient's ID where the folder says enough.
        subject = "" if self.namer.is_only_study else study_title(self.study)
        if about:
            subject = ", ".join(filter(None, (subject, _series_title(about.series[0]))))
            question += " Or choose another:" if options else ""
        self.search.undecided.append(Remark(self.folder, question, subject, options))

    def _phase(self, stack: Stack) -> int:
        return self.stacks_in(stack.series[0]).index(stack) + 1

    def _option(self, stack: Stack) -> str:
        several = len(self.stacks_in(stack.series[0])) > 1
        return (
            f"--series {self.ranks[stack.series[0]]}" + f" --phase {self._phase(stack)}" * several
        )

    def _command(self, stack: Stack) -> str:
        return f"{shlex.quote(str(self.folder))} {self._option(stack)}"

    def options(self) -> list[str]:
        return [
            f"--series {self.ranks[own]}: {printable(protocols.description(own.tags))}, "
            f"{len(own.files)} images"
            for own in self.series
        ]

    def report_the_rest(self) -> None:
        start = shlex.quote(str(self.folder))

        def remark(series: list[Series], reason: str, title: str, option: str = "") -> None:
            options = (f"{start} {option}",) if option else ()
            self.search.passed_over.append(Remark(common_folder(series), reason, title, options))

        for own in self.study.series:
            stacks = [s for s in self._of_series.get(own, ()) if s.series[0] is own]
            left = [stack for stack in stacks if stack in self._reasons]
            reasons = {self._reasons[stack] for stack in left}
            option = f"--series {self.ranks.get(own)}"
            if own.tags.get("Modality") == "SEG":
                self.search.segmentations += map(Path, own.files)
            if not own.has_slices or (own.hopeful and not self._of_series.get(own)):
                kind = "a screenshot, or images with no position" if is_image(own.tags) else ""
                kind = _NO_SLICES.get(own.tags.get("Modality", ""), kind or "not an image")
                remark([own], own.damage[0] if own.damage else kind, _series_title(own))
            elif not own.hopeful and own not in self._asked:
                remark([own], protocols.ruled_out(own.tags), _series_title(own), option)
            elif len(left) == len(stacks) > 1 and len(reasons) == 1:
                remark([own], reasons.pop(), _series_title(own), option)
            else:
                for s in left:
                    remark(s.series, self._reasons[s], _describe(s), self._option(s))


def _likeliest(stacks: list[Stack]) -> list[Stack]:
    possible = [stack for stack in stacks if not _excluded(stack)]
    return [stack for stack in possible if not _doubted(stack)] or possible or stacks


def _could_be_short_axis_lge(stack: Stack) -> bool:
    """A heart may lie otherwise, or an export have lost slices."""
    odd = len(stack.frames) >= WHOLE_SLICES or protocols.named_view(stack.tags) == "short"
    return odd and protocols.says_lge(stack.tags) and not protocols.has_long_inversion(stack.tags)


def _is_copy(one: Stack, other: Stack) -> bool:
    return (
        one is not other
        and len(one.frames) == len(other.frames)
        and all(
            a.index == b.index and a.tags == b.tags and filecmp.cmp(a.path, b.path, shallow=False)
            for a, b in zip(one.frames, other.frames, strict=True)
        )
    )


def _is_fuller_twin(other: Stack, stack: Stack) -> bool:
    """Reconstructions of one acquisition have the same slices, from the same moments."""
    ours, theirs = ({(f.position, moment(f)) for f in own.frames} for own in (stack, other))
    return ours < theirs and (other.series == stack.series or bool(moment(stack.frames[0])))


def _series_title(series: Series) -> str:
    label = f"#{series.tags['SeriesNumber']} " if "SeriesNumber" in series.tags else ""
    return printable(f"{label}{protocols.description(series.tags) or 'no description'}")


def _describe(stack: Stack) -> str:
    parts = [_series_title(stack.series[0]), f"{len(stack.frames)} slices"]
    parts.append(printable(protocols.kind(stack.tags)))
    if inversion_ms := number(stack.tags, "InversionTime"):
        parts.append(f"TI {inversion_ms:g} ms")
    if stack.passes > 1:
        parts.append(f"at {number(stack.tags, 'TriggerTime'):g} ms")
    return ", ".join(parts)
