"""Names for results that say whose scan it is, without the patient's name."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path

from lgeseg.imaging.dicom_series import Study, common_folder
from lgeseg.imaging.dicom_stacks import Stack
from lgeseg.imaging.dicom_tags import Tags

# What anonymisers write for every patient alike.
_NOBODY = re.compile(r"0*|anon(ym(ous|i[sz]ed))?|unknown|none|removed|no ?id|id|patient|x+", re.I)
_GENERIC_FOLDER = re.compile(r"dicom|dcm|images?|export", re.I)
_LONGEST = 80


def printable(text: str) -> str:
    """A tag's text may hold anything, such as a terminal's control codes."""
    return "".join(c if c.isprintable() else " " for c in text) or "no description"


def study_title(study: Study) -> str:
    parts = (patient_id(study.tags), _date(study.tags))
    return printable(" ".join(["study", *filter(None, parts)])) if any(parts) else ""


class Namer:
    def __init__(self, root: Path, studies: list[Study]) -> None:
        self.root = root
        studies = [study for study in studies if study.scanned]
        self.is_only_study = len(studies) == 1
        self._namesakes = Counter((patient_id(s.tags), _date(s.tags)) for s in studies)
        self._patients_below: dict[Path, set[object]] = defaultdict(set)
        for study in studies:
            patient = patient_id(study.tags) or study
            for folder in (study.folder, *study.folder.parents):
                self._patients_below[folder].add(patient)

    def name(self, study: Study, stack: Stack, by_folder: bool) -> str:
        """A folder that holds just one patient's scan names it. Otherwise the tags do."""
        tags, folder = study.tags, common_folder(stack.series)
        if self.root.is_file():
            name = re.sub(r"\.(dcm|ima)$", "", self.root.name, flags=re.I)
            if not holds_name(name, tags):
                return name
        elif folder == self.root:
            if by_folder and self.is_only_study:
                return folder.resolve().name
        elif (
            by_folder
            and len(self._patients_below[folder]) <= 1
            and (folder.parent == self.root or len(self._patients_below[folder.parent]) > 1)
            and not (holds_name(folder.name, tags) or _GENERIC_FOLDER.fullmatch(folder.name))
        ):
            return folder.name
        whose = patient_id(tags)
        if not whose or self._namesakes[whose, _date(tags)] > 1:
            whose += f"_{self._folders(study) or _pseudonym(study)}"
        name = re.sub(r"[^\w.-]+", "_", whose).strip("._-")[:_LONGEST] or _pseudonym(study)
        return "_".join(filter(None, (name, _date(tags))))

    def _folders(self, study: Study) -> str:
        below = study.folder.is_relative_to(self.root) and study.folder != self.root
        parts = study.folder.relative_to(self.root).parts if below else (study.folder.name,)
        return "_".join(part for part in parts if not holds_name(part, study.tags))


def patient_id(tags: Tags) -> str:
    given = tags.get("PatientID", "")
    # Anonymisers make both from one pseudonym, and no real name has a digit.
    name = re.sub(r"[^\W_]*\d[^\W_]*", "", tags.get("PatientName", ""))
    if given == tags.get("PatientName", "").strip("^") and re.search(r"\d", given):
        name = ""
    return "" if _NOBODY.fullmatch(given) or holds_name(given, {"PatientName": name}) else given


def holds_name(text: str, tags: Tags) -> bool:
    name = tags.get("PatientName", "")
    if re.fullmatch(r"[^^ ]*\d[^^ ]*\^*", name):
        return False  # an anonymiser's pseudonym
    words = re.findall(r"[^\W_]{2,}", _unaccented(name))
    theirs = _unaccented(text)
    return any(
        re.search(rf"(?<![a-z]){word}(?![a-z])" if len(word) < 4 else word, theirs)
        for word in words
        if not (word.isdecimal() or _NOBODY.fullmatch(word))
    )


def _unaccented(text: str) -> str:
    return "".join(
        c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)
    ).lower()


def _date(tags: Tags) -> str:
    date = tags.get("StudyDate", "")
    return date if re.fullmatch(r"[12]\d{7}", date) else ""


def _pseudonym(study: Study) -> str:
    known_by = study.tags.get("StudyInstanceUID") or str(study.folder)
    return f"study-{hashlib.sha256(known_by.encode(errors='replace')).hexdigest()[:8]}"
