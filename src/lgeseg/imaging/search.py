"""Which scans a user means by some files and folders."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lgeseg.imaging import nifti, volume_files
from lgeseg.imaging.dicom_catalogue import Catalogue
from lgeseg.imaging.dicom_choice import choose
from lgeseg.imaging.dicom_tags import is_dicom
from lgeseg.imaging.dicom_warnings import quietly
from lgeseg.imaging.folders import walk
from lgeseg.imaging.sources import Remark, ScanSource, Search
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.progress import OnProgress, Progress

MASK_SUFFIX = re.compile(
    r"[_.-](seg|segmentation|manual|gt|gd|mask|labels?|labelmap|contours?)$", re.IGNORECASE
)
_MASK_FOLDERS = ("contours", "labelstr", "labelsts")
# The public data sets' other sequences, and what else lgeseg writes.
_NOT_LGE = re.compile(r"_(C0|T2|scar|mvo|remote)$", re.IGNORECASE)
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar", ".iso")
# A results folder may be the scans' own.
_NEVER_DICOM = (".html", ".json", ".csv", ".txt", ".xml", "lock", ".jpg", ".png")
# Labels pack far better than anything with noise in it.
_MASK_PACKING = 15
_MOST_MASK_VALUES = 16
_REPORT_EVERY = 1000
SEARCHING = "Finding scans"


def is_mask(path: Path) -> bool:
    """By its name."""
    named = MASK_SUFFIX.search(f"_{volume_files.stem(path)}") or ".seg." in path.name.lower()
    return bool(named) or path.parent.name.lower() in _MASK_FOLDERS


def find_scan(path: Path, series: int | None = None, phase: int | None = None) -> ScanSource:
    """The one scan that a file or a DICOM folder holds."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    search = find_scans([path], series, phase)
    scans = [scan for scan in search.scans if scan.images] or search.scans
    if search.undecided:
        raise InputError("\n".join(map(str, search.undecided)))
    if len(scans) > 1:
        listed = [f"{scan.path} --series {scan.series}" if scan.images else scan for scan in scans]
        raise InputError("\n  ".join(map(str, [f"{path} holds several scans. Name one:", *listed])))
    return scans[0]


def find_scans(
    paths: Sequence[Path],
    series: int | None = None,
    phase: int | None = None,
    on_progress: OnProgress | None = None,
) -> Search:
    """A file that is named is a scan. In a folder, only what may be short-axis LGE is."""
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist.")
    finder = _Finder(series, phase, on_progress)
    with quietly():
        for path in paths:
            finder.look_in(
                path.absolute().parent
                if path.name == "DICOMDIR" and path.is_file()
                else path.absolute()
            )
    # A scan may be named twice, or be both named and in a folder that is.
    found = {_identity(scan): scan for scan in finder.search.scans}
    finder.search.scans = list(found.values())
    return finder.search


def _identity(scan: ScanSource) -> object:
    return (
        scan.path.resolve() if scan.images else scan.path.parent.resolve() / scan.path.name,
        scan.images,
    )


class _Finder:
    def __init__(self, series: int | None, phase: int | None, report: OnProgress | None) -> None:
        self.search = Search()
        self._series, self._phase, self._report = series, phase, report
        self._files = 0

    def look_in(self, source: Path) -> None:
        if not source.is_dir() and (volume_files.is_volume_file(source) or not is_dicom(source)):
            self._take_file(source)
            return
        search, catalogue = self.search, Catalogue()
        outcomes, passed = len(search.scans) + len(search.undecided), len(search.passed_over)
        for file in walk(source, self._cannot_enter) if source.is_dir() else [str(source)]:
            self._count()
            name = file.lower()
            if name.endswith(volume_files.SUFFIXES):
                self._consider_file(Path(file))
            elif name.endswith(_ARCHIVES):
                search.passed_over.append(Remark(Path(file), "an archive: unpack it first"))
            elif not name.endswith(_NEVER_DICOM):
                catalogue.add(file)
        studies = catalogue.studies()
        if source.is_file() and len(studies) == 1 and len(studies[0].series[0].frames) <= 1:
            raise InputError(f"{source} is one DICOM file. Give the folder of its series.")
        choose(source, studies, self._series, self._phase, search)
        search.passed_over += [
            Remark(Path(file), message.removeprefix(file).strip(" ."))
            for file, message in catalogue.unreadable.items()
        ]
        if len(search.scans) + len(search.undecided) == outcomes:
            reasons = search.passed_over[passed:]
            shown = [*map(_with_option, reasons[:30]), *["..."] * (len(reasons) > 30)]
            reason = "holds no LGE scan" + (". Passed over:" if shown else ", as NIfTI or DICOM.")
            search.undecided.append(Remark(source, reason, candidates=tuple(shown)))

    def _consider_file(self, path: Path) -> None:
        if is_mask(path) or _NOT_LGE.search(volume_files.stem(path)):
            self.search.passed_over.append(Remark(path, "named as a mask, bSSFP or T2"))
        elif _holds_labels(path):
            self.search.passed_over.append(Remark(path, "a mask, by its few values"))
        else:
            self._take_file(path)

    def _take_file(self, path: Path) -> None:
        qualifier = f"phase{self._phase}" if self._phase else ""
        name = volume_files.stem(path)
        self.search.scans.append(
            ScanSource(path=path, name=name, qualifier=qualifier, phase=self._phase)
        )

    def _cannot_enter(self, error: OSError) -> None:
        self.search.passed_over.append(
            Remark(Path(error.filename), f"cannot be read: {error.strerror}")
        )

    def _count(self) -> None:
        self._files += 1
        if self._report and self._files % _REPORT_EVERY == 0:
            if self._files == _REPORT_EVERY:  # a short search needs no word
                self._report(Progress(SEARCHING))
            self._report(Progress(done=self._files, note=f"{self._files:,} files"))


def _with_option(remark: Remark) -> str:
    what = remark.subject or remark.path
    return f"{what}: {remark.reason}" + "".join(f". To take it: {c}" for c in remark.candidates)


def _holds_labels(path: Path) -> bool:
    """Whatever it is called. Files that are slow to read, and unlikely masks, are left unread."""
    try:
        if path.name.lower().endswith(".nii.gz"):
            with path.open("rb") as file:
                size = file.seek(-4, 2)
                if int.from_bytes(file.read(), "little") < _MASK_PACKING * size:
                    return False
        voxels = nifti.read_volume(volume_files.as_nifti(path)[0], phase=1).voxels
    except (InputError, OSError):
        return False
    if len(np.unique(voxels[:, ::8, ::8])) > _MOST_MASK_VALUES:
        return False
    return 1 < len(np.unique(voxels)) <= _MOST_MASK_VALUES
